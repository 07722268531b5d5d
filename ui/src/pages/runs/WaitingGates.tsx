import { Inbox } from "lucide-react";
import { Link } from "wouter";
import { LIVE, useGet } from "../../api/queries";
import { LinkButton } from "../../components/controls";
import { Notice } from "../../components/layout";
import { TimeLeft } from "../../components/time";
import { counted } from "../../format";
import { gateAddress, headline, progressOf } from "../approvals/waiting";

const GATES_IN_SIGHT = 3;

const useGates = (runId: string) => useGet("/gates", { query: { runId } }, { every: LIVE }).data;

/** Leads from a step that is waiting to its gate's page, if it is a gate. */
export function GateLink({ runId, path }: { runId: string; path: string }) {
  const gate = useGates(runId)?.items.find((gate) => gate.runId === runId && gate.path === path);
  return gate && <Link href={gateAddress(gate)}>See what it asks</Link>;
}

/** Those that the reader may decide come first. */
export function WaitingGates({ runId }: { runId: string }) {
  const page = useGates(runId);
  const gates = page?.items.toSorted((one, other) => Number(!!one.whyNot) - Number(!!other.whyNot)) ?? [];
  const rest = gates.length - GATES_IN_SIGHT;
  return (
    <>
      {gates.slice(0, GATES_IN_SIGHT).map((gate) => (
        <Notice
          key={gate.gateId}
          tone="wait"
          icon={Inbox}
          action={
            <LinkButton small variant={gate.whyNot ? undefined : "primary"} href={gateAddress(gate)}>
              {gate.whyNot ? "View" : "Review"}
            </LinkButton>
          }
        >
          <strong>Waiting for approval.</strong> {headline(gate.prompt)}
          <span className="muted">
            {[gate.item, ...progressOf(gate)].map((about) => about && ` · ${about}`)}
            {gate.expiresAt && (
              <>
                {" · "}
                <TimeLeft until={gate.expiresAt} />
              </>
            )}
          </span>
        </Notice>
      ))}
      {rest > 0 && (
        <Link href="/approvals" className="small">
          And {page?.next && "more than "}
          {counted(rest, "other")}
        </Link>
      )}
    </>
  );
}
