import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useLocation } from "wouter";
import { api, type Schemas } from "../../api/client";
import { Field, TextField } from "../../components/controls";
import { FormDialog } from "../../components/Dialog";
import { Notice, Refusal } from "../../components/layout";
import { Tag, type Tone } from "../../components/Status";
import { Table } from "../../components/Table";
import { capitalised } from "../../format";
import { at } from "../../shell/address";

type Step = Schemas["PlannedStep"];
type Props = { run: Schemas["RunOutline"]; from?: string; onClose: () => void };

const ACTIONS: Record<Step["action"], [string, Tone]> = {
  keep: ["Kept", "good"],
  resume: ["Goes on", "busy"],
  run: ["Runs", "busy"],
  skip: ["Skipped", "plain"],
};

/** Shows what the choices would keep and run, before anything does. */
export function RetryDialog({ run, from: first = "", onClose }: Props) {
  const [, navigate] = useLocation();
  const [isMended, setMended] = useState(false);
  const [from, setFrom] = useState(first);
  const [allow, setAllow] = useState<string[]>([]);
  const path = { id: run.id };
  const body = { version: isMended ? ("published" as const) : null, from: from || null, allow };
  const plan = useQuery({
    queryKey: ["retry plan", run.id, body],
    queryFn: () => api.post("/runs/{id}/retry/plan", { path, body }),
    placeholderData: keepPreviousData,
  });
  const allowing = (step: string, text: string) => (
    <label className="row" key={step}>
      <input
        type="checkbox"
        checked={allow.includes(step)}
        onChange={({ target }) => setAllow(target.checked ? [...allow, step] : allow.filter((one) => one !== step))}
      />
      <span>
        <code>{step}</code> {text}
      </span>
    </label>
  );
  return (
    <FormDialog
      title="Retry this run"
      verb="Retry"
      wide
      submit={(text) =>
        api.post("/runs/{id}/retry", { path, body: { ...body, budgetUsd: Number(text("budget")) || null } })
      }
      onDone={({ id }) => navigate(at`/runs/${id}`)}
      onClose={onClose}
    >
      <Field label="Version">
        {(control) => (
          <select value={isMended ? "published" : ""} onChange={({ target }) => setMended(!!target.value)} {...control}>
            <option value="">As the run began</option>
            <option value="published">The published one, with today's variables</option>
          </select>
        )}
      </Field>
      <Field label="Start from" help="It and the steps after it run again, in a new run.">
        {(control) => (
          <select value={from} onChange={({ target }) => setFrom(target.value)} {...control}>
            <option value="">Where it stopped</option>
            {[...new Set([from, ...(plan.data?.steps ?? []).map(({ stepId }) => stepId)])].filter(Boolean).map((id) => (
              <option key={id}>{id}</option>
            ))}
          </select>
        )}
      </Field>
      <Refusal error={plan.error} />
      {plan.data && (
        <>
          {plan.data.notes.map((note) => (
            <Notice key={note}>{note}</Notice>
          ))}
          <Steps label="What the retry does" steps={plan.data.steps} />
          {plan.data.calls.map((call) => (
            <div className="stack" key={call.path}>
              <p className="muted">
                <code>{call.path}</code> goes on with its run of {call.templateId}:
              </p>
              <Steps label={`What ${call.path} does`} steps={call.steps} />
            </div>
          ))}
          {plan.data.needsForce.map((step) =>
            allowing(step, "is not idempotent and has begun. I have checked, and it may run again."),
          )}
          {plan.data.finallyRan.map((step) => allowing(step, "ran at the end. It has undone nothing that is kept."))}
        </>
      )}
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
    </FormDialog>
  );
}

function Steps({ label, steps }: { label: string; steps: Step[] }) {
  const why = ({ reason, keptParts, redoneParts }: Step) =>
    [
      reason && capitalised(reason),
      keptParts && `Keeps ${keptParts.toLocaleString()} finished items or rounds`,
      redoneParts && `Does ${redoneParts.toLocaleString()} of its finished steps, items or rounds again`,
    ]
      .filter(Boolean)
      .join(". ");
  return (
    <Table
      label={label}
      rows={steps}
      keyOf={(step) => step.stepId}
      columns={[
        { name: "Step", cell: (step) => <code>{step.stepId}</code> },
        { name: "Plan", cell: ({ action }) => <Tag tone={ACTIONS[action][1]}>{ACTIONS[action][0]}</Tag> },
        { name: "Why", look: "main", cell: why },
      ]}
    />
  );
}
