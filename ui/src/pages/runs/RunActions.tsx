import { Ban, ExternalLink, Play, RotateCcw } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { api, type Schemas } from "../../api/client";
import { Button, Field, LinkButton, TextField } from "../../components/controls";
import { FormDialog } from "../../components/Dialog";
import { isOpen } from "../../components/Status";
import type { Definition } from "../../graph/definition";
import { at } from "../../shell/address";
import { useMay } from "../../shell/session";

type Props = { run: Schemas["RunOutline"]; definition?: Definition };

export const canRetry = (run: Props["run"]) => !run.dryRun && (run.status === "failed" || run.status === "cancelled");
export const topLevel = (definition?: Definition) => [...(definition?.steps ?? []), ...(definition?.finally ?? [])];

export function RunActions({ run, definition }: Props) {
  const [asking, ask] = useState<"cancel" | "retry">();
  const mayOperate = useMay("operate");
  const close = () => ask(undefined);
  return (
    <>
      {run.temporalUrl && !run.dryRun && (
        <a className="button quiet" href={run.temporalUrl} target="_blank" rel="noreferrer">
          Temporal
          <ExternalLink />
        </a>
      )}
      {mayOperate && isOpen(run.status) && (
        <Button icon={Ban} onClick={() => ask("cancel")}>
          Cancel
        </Button>
      )}
      {mayOperate && !isOpen(run.status) && run.templateVersion && (
        <LinkButton icon={Play} href={at`/templates/${run.templateId}?like=${run.id}`}>
          {run.dryRun ? "Run for real" : "Run again"}
        </LinkButton>
      )}
      {mayOperate && canRetry(run) && (
        <Button variant="primary" icon={RotateCcw} onClick={() => ask("retry")}>
          Retry
        </Button>
      )}
      {asking === "retry" && <RetryDialog run={run} definition={definition} onClose={close} />}
      {asking === "cancel" && (
        <FormDialog
          title="Cancel this run?"
          verb="Cancel the run"
          danger
          submit={() => api.post("/runs/{id}/cancel", { path: { id: run.id } })}
          onClose={close}
        >
          <p className="muted">
            Running steps are stopped at once, also those that are not idempotent, whose outcome is then unknown. Its{" "}
            <code>finally</code> steps still run.
          </p>
        </FormDialog>
      )}
    </>
  );
}

export function RetryDialog({ run, definition, from, onClose }: Props & { from?: string; onClose: () => void }) {
  const [, navigate] = useLocation();
  return (
    <FormDialog
      title="Retry this run"
      verb="Retry"
      submit={(text) =>
        api.post("/runs/{id}/retry", {
          path: { id: run.id },
          body: { from: text("from") || null, force: !!text("force"), budgetUsd: Number(text("budget")) || null },
        })
      }
      onDone={({ id }) => navigate(at`/runs/${id}`)}
      onClose={onClose}
    >
      <Field
        label="Start from"
        help="Finished steps before it are kept. It and the steps after it run again, in a new run."
      >
        {(control) => (
          <select name="from" defaultValue={from} {...control}>
            <option value="">Where it stopped</option>
            {topLevel(definition).map(({ id }) => (
              <option key={id}>{id}</option>
            ))}
          </select>
        )}
      </Field>
      {run.tokens > 0 && (
        <TextField
          label="New budget, in dollars"
          name="budget"
          optional
          type="number"
          step="any"
          min="0.0001"
          help="For the run and all its retries together."
        />
      )}
      <label className="row">
        <input type="checkbox" name="force" />
        Force: repeat finished work that is not idempotent
      </label>
    </FormDialog>
  );
}
