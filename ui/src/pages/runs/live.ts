import { useEffect, useRef } from "react";
import { LIVE, queryClient, useGet } from "../../api/queries";
import { isOpen } from "../../components/Status";

/** When a run ends, the rest of the page is read one last time. */
export function useLastReading(open: boolean | undefined) {
  const wasOpen = useRef(open);
  useEffect(() => {
    if (wasOpen.current && !open) void queryClient.invalidateQueries();
    wasOpen.current = open;
  }, [open]);
}

/** The run, kept fresh while it is open. */
export function useRun(id: string) {
  const run = useGet("/runs/{id}/outline", { path: { id } }, { every: ({ status }) => isOpen(status) && LIVE });
  useLastReading(run.data && isOpen(run.data.status));
  return run;
}

/** Where a node is: in this run, or in a child of it. */
export type Place = { runId: string; seq: number };
