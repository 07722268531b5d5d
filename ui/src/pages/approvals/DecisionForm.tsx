import { Undo2 } from "lucide-react";
import { useRef, useState } from "react";
import { flushSync } from "react-dom";
import type { Schemas } from "../../api/client";
import { toJson } from "../../api/json";
import { Button, Field } from "../../components/controls";
import { answersOf } from "../../components/formValues";
import { InputFields } from "../../components/InputFields";
import { Notice } from "../../components/layout";
import type { PipelineInput } from "../../graph/definition";
import { Approve, Rejecting } from "./buttons";
import type { useDraft } from "./drafts";
import { FormValues } from "./Votes";
import type { Gate } from "./waiting";

export type Decision = Schemas["Decision"];
export type GateDraft = { typed: [string, string][]; reason: string };

type Verdict = Decision["decision"];
type Props = {
  gate: Gate;
  kept: ReturnType<typeof useDraft<GateDraft>>;
  isPending: boolean;
  onDecide: (decision: Decision) => void;
};

const MASK = "***";

export function DecisionForm({ gate, kept: { draft, change }, isPending, onDecide }: Props) {
  const [tried, setTried] = useState<Verdict>();
  const form = useRef<HTMLFormElement>(null);
  const inputs = gate.form as PipelineInput[];
  const typed = new Map(draft.typed);
  const { fixedValues: fixed, round } = gate;

  // Every field is sent, touched or not: left out, it would take its default.
  const answers = (verdict?: Verdict) => {
    const { values, problems } = answersOf(fixed ? [] : inputs, typed, { approving: verdict === "approved" });
    const shown = fixed ? { ...Object.fromEntries(inputs.map(({ key }) => [key, null])), ...fixed } : values;
    // Only the server knows what a masked secret stands for.
    const known = Object.entries(shown).filter(
      ([key, value]) => (!fixed && typed.has(key)) || !toJson(value).includes(MASK),
    );
    return {
      values: Object.fromEntries(known),
      problems: verdict === "approved" || verdict === "returned" ? problems : undefined,
      lacksReason: verdict === "returned" && !draft.reason.trim(),
    };
  };
  const decide = (decision: Verdict) => {
    const { values, problems, lacksReason } = answers(decision);
    flushSync(() => setTried(decision));
    if (!problems?.size && !lacksReason) {
      // Or the form, emptied once this is recorded, would show faults until it goes.
      setTried(undefined);
      return onDecide({ decision, reason: draft.reason.trim() || null, values });
    }
    const first = form.current?.querySelector<HTMLElement>("[aria-invalid]");
    first?.focus({ preventScroll: true });
    first?.scrollIntoView({ block: "center" });
  };
  const { problems, lacksReason } = answers(tried);
  const needed = gate.quorum - gate.approvals - 1;
  // Enter in a field must not decide, so no button submits.
  return (
    <form
      ref={form}
      className="card padded stack"
      aria-label="Your decision"
      onSubmit={(event) => event.preventDefault()}
    >
      <h2>Your decision</h2>
      {fixed && inputs.length > 0 && (
        <>
          <Notice tone={typed.size ? "wait" : "plain"}>
            {gate.votes[0]?.name} approved these values, so they cannot be changed.
            {typed.size > 0 && " They replace what you typed."} Approve exactly these, or reject.
          </Notice>
          <FormValues gate={gate} values={fixed} />
        </>
      )}
      {!fixed && (
        <InputFields
          inputs={inputs}
          typed={typed}
          problems={problems}
          onChange={(now) => change({ typed: [...now] })}
        />
      )}
      <Field
        label="Reason"
        optional={!lacksReason}
        problem={lacksReason ? "Give a reason, so that the next round knows what to change." : undefined}
      >
        {(control) => (
          <textarea
            rows={2}
            value={draft.reason}
            onChange={({ target }) => change({ reason: target.value })}
            {...control}
          />
        )}
      </Field>
      {gate.quorum > 1 && (
        <p className="muted small">
          {needed > 0
            ? `After yours, it needs the approval of ${needed} more.`
            : "Yours is the last approval that it needs."}
          {!fixed && inputs.length > 0 && " The others will approve the values that you give."}
        </p>
      )}
      <fieldset className="row wrap decisions" disabled={isPending}>
        <Approve onApprove={() => decide("approved")}>Approve</Approve>
        {gate.mayReturn && (
          <Button icon={Undo2} onClick={() => decide("returned")}>
            Send back
          </Button>
        )}
        {!gate.mayReturn && round && round.number >= round.max && (
          <span className="muted small">This is the last round, so the work cannot be sent back.</span>
        )}
      </fieldset>
      <Rejecting
        what="this"
        reason={draft.reason}
        onReason={(reason) => change({ reason })}
        onReject={() => decide("rejected")}
        disabled={isPending}
      >
        {gate.quorum > 1 && "One rejection decides, whoever has approved. "}
        It cannot be undone.{gate.mayReturn && " To ask for changes, send it back instead."}
      </Rejecting>
    </form>
  );
}
