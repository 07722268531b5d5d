import { useState } from "react";
import { api, type Schemas } from "../../api/client";
import { Field, TextField } from "../../components/controls";
import { FormDialog } from "../../components/Dialog";
import { Notice } from "../../components/layout";
import { toast } from "../../components/Toasts";
import { count, counted } from "../../format";

type Plan = Schemas["BackfillView"];
type Rerun = NonNullable<Schemas["BackfillRequest"]["rerun"]>;

const LEFT_OUT: [keyof Plan["leftOut"], string][] = [
  ["completed", "completed already"],
  ["failed", "failed or cancelled"],
  ["open", "with an open run"],
  ["waiting", "in an earlier backfill"],
  ["unknown", "older than the record of slots"],
];

type Props = { templateId: string; timezone: string; onClose: () => void };

/** It counts first, and starts only what it has counted. */
export function BackfillDialog({ templateId, timezone, onClose }: Props) {
  const [plan, setPlan] = useState<Plan>();
  const uncount = () => setPlan(undefined);
  const leftOut = LEFT_OUT.flatMap(([why, words]) =>
    plan?.leftOut[why] ? `${count(plan.leftOut[why])} ${words}` : [],
  );
  return (
    <FormDialog
      title={`Backfill ${templateId}`}
      verb={plan?.runs ? `Start ${counted(plan.runs, "run")}` : "Count the slots"}
      submit={(text) =>
        api.post("/backfills/{id}", {
          path: { id: templateId },
          body: { from: text("from"), to: text("to"), rerun: text("rerun") as Rerun, dryRun: !plan?.runs },
        })
      }
      onDone={(answer) => {
        if (answer.dryRun) return setPlan(answer);
        toast(`Starting ${counted(answer.runs, "run")}`);
        onClose();
      }}
      onClose={onClose}
    >
      <p className="muted">Each slot of these days in {timezone} runs once, oldest first and a few at a time.</p>
      <TextField label="First day" name="from" type="date" onChange={uncount} />
      <TextField label="Last day" name="to" type="date" onChange={uncount} />
      <Field label="Slots that have had a run">
        {(control) => (
          <select {...control} name="rerun" onChange={uncount}>
            <option value="none">Leave them out</option>
            <option value="failed">Run the failed and cancelled ones again</option>
            <option value="all">Run them all again</option>
          </select>
        )}
      </Field>
      {plan && (
        <Notice tone={plan.runs ? "plain" : "wait"}>
          {plan.runs ? `This starts ${counted(plan.runs, "run")}.` : "There is nothing to run."}
          {leftOut.length > 0 && ` Left out: ${leftOut.join(", ")}.`}
          {plan.hasFutureSlots && " Slots that have not come yet are left to the schedule."}
        </Notice>
      )}
    </FormDialog>
  );
}
