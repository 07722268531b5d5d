/** Who said what at a gate. */
import { Link } from "wouter";
import type { Schemas } from "../../api/client";
import { asText } from "../../api/json";
import { Section } from "../../components/layout";
import { When } from "../../components/time";
import { LongText } from "../../components/Value";
import type { PipelineInput } from "../../graph/definition";
import { type Gate, gateAddress } from "./waiting";

type Said = Pick<Schemas["EarlierRound"], "by" | "name" | "decision" | "reason" | "at"> & { via?: string | null };

export const DONE: Record<string, string> = { approved: "Approved", rejected: "Rejected", returned: "Sent back" };

const THROUGH: Record<string, string> = {
  web: "in the web UI",
  api: "through the API",
  cli: "from the command line",
  slack: "in Slack",
  signal: "by a signal",
  link: "by a link",
};

export function Vote({ vote: { by, name, decision, reason, at, via } }: { vote: Said }) {
  if (!decision) return <span className="muted">Nobody decided.</span>;
  return (
    <div className="vote">
      <div>
        <strong>
          {DONE[decision]} by {name ?? by}
        </strong>
        <span className="muted">
          {name && name !== by && ` (${by})`} {via && `${THROUGH[via] ?? via}, `}
          {at && <When at={at} />}
        </span>
      </div>
      {reason && (
        <blockquote>
          <LongText text={reason} />
        </blockquote>
      )}
    </div>
  );
}

/** A form's values under their labels, with any that the form does not name. */
export function FormValues({ gate, values }: { gate: Gate; values: Record<string, unknown> }) {
  const fields = new Map((gate.form as PipelineInput[]).map((field) => [field.key, field]));
  const given = new Map(Object.entries(values));
  return (
    <dl className="form-values">
      {[...new Set([...fields.keys(), ...given.keys()])].map((key) => {
        const value = given.get(key) ?? "";
        const text = fields.get(key)?.type === "boolean" && value !== "" ? (value ? "Yes" : "No") : asText(value, 2);
        return (
          <div key={key}>
            <dt>{fields.get(key)?.label ?? key}</dt>
            <dd>{text ? <LongText text={text} /> : <span className="muted">left empty</span>}</dd>
          </div>
        );
      })}
    </dl>
  );
}

export function Votes({ gate }: { gate: Gate }) {
  if (gate.quorum < 2 || !gate.votes.length) return null;
  return (
    <Section title="Votes">
      <ol className="card plan-list">
        {gate.votes.map((vote) => (
          <li key={vote.by}>
            <Vote vote={vote} />
          </li>
        ))}
      </ol>
    </Section>
  );
}

export function EarlierRounds({ gate }: { gate: Gate }) {
  if (!gate.earlierRounds.length) return null;
  return (
    <Section title="Earlier rounds">
      <ol className="card plan-list">
        {gate.earlierRounds.map((earlier) => (
          <li key={earlier.gateId}>
            <Link href={gateAddress(earlier)} className="small">
              Round {earlier.round}
              {earlier.stepId !== gate.stepId && `, at ${earlier.stepId}`}
            </Link>
            <Vote vote={earlier} />
          </li>
        ))}
      </ol>
    </Section>
  );
}
