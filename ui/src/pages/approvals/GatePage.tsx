import "./approvals.css";
import { Check, CheckCheck, Code, Undo2, X } from "lucide-react";
import { useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { api, type Schemas } from "../../api/client";
import { LIST, useAction, useAll, useGet } from "../../api/queries";
import { Button, Field, IconButton, LinkButton } from "../../components/controls";
import { InputFields, type Typed, valuesOf } from "../../components/InputFields";
import { Empty, Facts, Loaded, Notice, Page, Refusal, Section } from "../../components/layout";
import { Markdown } from "../../components/Markdown";
import { toast } from "../../components/Toasts";
import { TimeLeft, When } from "../../components/time";
import { hasEntries, Value } from "../../components/Value";
import { costAndTokens } from "../../cost";
import { shortId } from "../../format";
import type { PipelineInput } from "../../graph/definition";
import { at } from "../../shell/address";
import { useCaller, useMay } from "../../shell/session";

type Gate = Schemas["GateView"];
type Verdict = Schemas["Decision"]["decision"];

const SAID: Record<Verdict, string> = { approved: "Approved", rejected: "Rejected", returned: "Sent back" };

/** The address names one opening of a gate, so an old link can never decide a later question. */
export function GatePage({ params: { runId, gateId } }: { params: { runId: string; gateId: string } }) {
  const gates = useAll("/gates", { query: { runId } }, { every: LIST });
  const run = useGet("/runs/{id}", { path: { id: runId } }).data;
  const gate = gates.data?.find((gate) => gate.gateId === gateId);
  const facts = gate && {
    Step: gate.path,
    Run: <Link href={at`/runs/${runId}`}>{shortId(runId)}</Link>,
    Asked: <When at={gate.openedAt} />,
    Deadline: gate.expiresAt && <TimeLeft until={gate.expiresAt} />,
    For: gate.approvers?.join(", "),
    "Cost so far": run && costAndTokens(run),
  };
  return (
    <Page
      title={run?.templateName ?? "Approval"}
      width="narrow"
      back={["Approvals", "/approvals"]}
      lead={facts && <Facts of={facts} />}
    >
      <Loaded query={gates}>
        {() =>
          gate ? (
            <>
              <Question text={gate.prompt} />
              <DecisionForm gate={gate} />
              {hasEntries(run?.state) && (
                <Section title="Earlier outputs">
                  <Value value={run.state} />
                </Section>
              )}
              {hasEntries(run?.input) && (
                <Section title="The run's input">
                  <Value value={run.input} />
                </Section>
              )}
            </>
          ) : (
            <Empty
              icon={CheckCheck}
              title="This is no longer waiting"
              action={<LinkButton href={at`/runs/${runId}`}>See the run</LinkButton>}
            >
              It has been decided, its time ran out, or its run has ended.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

/** Markdown can swallow characters that matter, such as the stars of a glob, so the text as written is a click away. */
function Question({ text }: { text: string }) {
  const [isRaw, setRaw] = useState(false);
  return (
    <div className="card padded question">
      <IconButton icon={Code} label="Show the text as written" aria-pressed={isRaw} onClick={() => setRaw(!isRaw)} />
      {isRaw ? <pre className="mono text">{text}</pre> : <Markdown text={text} />}
    </div>
  );
}

function DecisionForm({ gate }: { gate: Gate }) {
  const [, navigate] = useLocation();
  const [typed, setTyped] = useState<Typed>(new Map());
  const [reason, setReason] = useState("");
  const form = useRef<HTMLFormElement>(null);
  const inputs = gate.form as PipelineInput[];
  const { name, role } = useCaller();
  const decide = useAction(
    async (decision: Verdict) => {
      if (decision === "returned" && !reason.trim())
        throw new Error("Give a reason, so that the next round knows what to change.");
      const body = { decision, gateId: gate.gateId, reason: reason.trim() || null, values: valuesOf(inputs, typed) };
      await api.post("/runs/{id}/gates/{stepId}", { path: { id: gate.runId, stepId: gate.stepId }, body });
      return decision;
    },
    {
      inPlace: true,
      onDone: (decision) => {
        toast(SAID[decision]);
        navigate("/approvals");
      },
    },
  );
  if (!useMay("decide"))
    return (
      <Notice>
        You are signed in as {name}, whose role ({role}) may not decide gates.
      </Notice>
    );
  // Enter in a field must not decide, so no button submits.
  return (
    <form
      ref={form}
      className="card padded stack"
      aria-label="Your decision"
      onSubmit={(event) => event.preventDefault()}
    >
      <InputFields inputs={inputs} typed={typed} onChange={setTyped} />
      <Field label="Reason" optional>
        {(control) => (
          <textarea rows={2} value={reason} onChange={({ target }) => setReason(target.value)} {...control} />
        )}
      </Field>
      <Refusal error={decide.error} />
      <fieldset className="row wrap decisions" disabled={decide.isPending}>
        <Button
          variant="primary"
          icon={Check}
          onClick={() => form.current?.reportValidity() && decide.mutate("approved")}
        >
          Approve
        </Button>
        {gate.mayReturn && (
          <Button icon={Undo2} onClick={() => decide.mutate("returned")}>
            Send back
          </Button>
        )}
        <Button variant="danger" icon={X} onClick={() => decide.mutate("rejected")}>
          Reject
        </Button>
      </fieldset>
    </form>
  );
}
