import { useEffect, useRef } from "react";
import { LIVE, queryClient, useGet } from "../../api/queries";
import { isOpen } from "../../components/Status";

/** The run, kept fresh while it is open. When it ends, the rest of the page is read one last time. */
export function useRun(id: string) {
  const run = useGet("/runs/{id}/outline", { path: { id } }, { every: ({ status }) => isOpen(status) && LIVE });
  const open = run.data && isOpen(run.data.status);
  const wasOpen = useRef(open);
  useEffect(() => {
    if (wasOpen.current && !open) void queryClient.invalidateQueries();
    wasOpen.current = open;
  }, [open]);
  return run;
}

/** Where a node is: in this run, or in a child of it. */
export type Place = { runId: string; seq: number };
