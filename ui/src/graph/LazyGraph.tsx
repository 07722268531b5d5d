import { lazy, Suspense } from "react";
import { Loading } from "../components/layout";
import type { GraphProps } from "./PipelineGraph";

const PipelineGraph = lazy(() => import("./PipelineGraph"));

/** React Flow is a third of the code, and most pages have no use for it. */
export function LazyGraph(props: GraphProps) {
  return (
    <Suspense fallback={<Loading />}>
      <PipelineGraph {...props} />
    </Suspense>
  );
}
