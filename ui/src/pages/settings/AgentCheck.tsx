import { useState } from "react";
import { Link } from "wouter";
import { api, type Schemas } from "../../api/client";
import { LIVE, useAction, useGet } from "../../api/queries";
import { Button, TextField } from "../../components/controls";
import { Dialog, FormDialog } from "../../components/Dialog";
import { Loaded, Notice } from "../../components/layout";
import { isOpen, StatusIcon } from "../../components/Status";
import { costAndTokens } from "../../cost";
import { capitalised } from "../../format";
import { at } from "../../shell/address";
import { Log } from "../runs/Log";
import { useLastReading } from "../runs/live";

type Run = Schemas["RunView"];
type Props = { id: string; onClose: () => void };

const TRIALS = { read: "Read", edit: "Edit", run: "Command" };
const VERDICTS = /^.* did not pass\.\nread: (?<read>.*)\nedit: (?<edit>.*)\nrun: (?<run>.*)\n/;

/** A check that fails has its verdicts at the head of its error. One that the agent never finished has none. */
function outcomeOf({ state, steps, error }: Run) {
  const failure = steps.check?.error ?? error ?? "";
  return {
    verdicts: (state.check ?? VERDICTS.exec(failure)?.groups ?? {}) as Record<string, string | undefined>,
    cause: failure.replace(VERDICTS, "").replace(": check again with --verbose", ""),
  };
}

function Outcome({ run }: { run: Run }) {
  const { verdicts, cause } = outcomeOf(run);
  const open = isOpen(run.status);
  return (
    <div className="stack" aria-live="polite">
      <ul className="entries" aria-label="Trials">
        {Object.entries(TRIALS).map(([tool, name]) => {
          const verdict = verdicts[tool] ?? (open ? "trying" : "not judged");
          const ending = verdict === "ok" ? "completed" : verdict.startsWith("failed") ? "failed" : "skipped";
          return (
            <li key={tool} className="row">
              <StatusIcon status={open ? "running" : ending} />
              <strong>{name}</strong>
              <span className="grow muted">{verdict === "ok" ? "Works" : capitalised(verdict)}</span>
            </li>
          );
        })}
      </ul>
      {run.status === "queued" && <Notice>It is waiting for {run.pause ? "the pause to end" : "a worker"}.</Notice>}
      {run.status === "completed" && <Notice tone="good">It passed.</Notice>}
      {cause && <Notice tone={run.status === "failed" ? "bad" : "plain"}>{cause}</Notice>}
    </div>
  );
}

function Checking({ id, runId, onClose }: Props & { runId: string }) {
  const path = { id: runId };
  const run = useGet("/runs/{id}", { path }, { every: ({ status }) => isOpen(status) && LIVE });
  const cancel = useAction(() => api.post("/runs/{id}/cancel", { path }));
  const open = !run.data || isOpen(run.data.status);
  useLastReading(open);
  return (
    <Dialog title={`Check of ${id}`} wide onClose={onClose}>
      <div className="stack">
        <Loaded query={run}>{(run) => <Outcome run={run} />}</Loaded>
        <div className="check-log">
          <Log runId={runId} live={open} isAgent={() => true} />
        </div>
        <div className="row wrap">
          <span className="grow muted">{run.data && costAndTokens(run.data)}</span>
          <Link href={at`/runs/${runId}`}>Open the run</Link>
          {open && (
            <Button variant="danger" disabled={cancel.isPending} onClick={() => cancel.mutate()}>
              Cancel the check
            </Button>
          )}
        </div>
      </div>
    </Dialog>
  );
}

/** Asks first, since a check spends money. */
export function AgentCheck({ id, onClose }: Props) {
  const [runId, setRunId] = useState<string>();
  if (runId) return <Checking id={id} runId={runId} onClose={onClose} />;
  return (
    <FormDialog
      title={`Check ${id}?`}
      verb="Start the check"
      submit={(text) =>
        api.post("/agents/{id}/check", {
          path: { id },
          body: { budgetUsd: text("budget") ? Number(text("budget")) : null },
        })
      }
      onDone={(run) => setRunId(run.id)}
      onClose={onClose}
    >
      <p className="muted">
        It reads a file, edits another and runs a command, in a scratch repository on the worker. Each is judged by its
        effect.
      </p>
      <TextField
        label="Budget in dollars"
        name="budget"
        optional
        type="number"
        min={0}
        step="any"
        help="By default $1. An agent that no budget can bound, such as a command with no model, gets none."
      />
    </FormDialog>
  );
}
