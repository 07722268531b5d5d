import { Inbox } from "lucide-react";
import { useEffect } from "react";
import { Link } from "wouter";
import { Empty, Loaded, More, Page, Section } from "../../components/layout";
import { Status } from "../../components/Status";
import { Table } from "../../components/Table";
import { TimeLeft, When } from "../../components/time";
import { at } from "../../shell/address";
import { useMay } from "../../shell/session";
import "./approvals.css";
import { gateAddress, headline, type ListedGate, progressOf, useWaiting } from "./waiting";

const MOST_SEARCHED = 1000;

function Gates({ label, gates }: { label: string; gates: ListedGate[] }) {
  return (
    <Table
      label={label}
      rows={gates}
      keyOf={(gate) => gate.gateId}
      columns={[
        {
          name: "Question",
          look: "main",
          cell: (gate) => (
            <>
              <Link href={gateAddress(gate)} className="row-link two-lines">
                {headline(gate.prompt) || gate.path}
              </Link>
              {gate.item && <div className="gate-about">{gate.item}</div>}
              <div className="muted small gate-about">
                {[gate.templateName, gate.path, ...progressOf(gate)].join(" · ")}
              </div>
              {gate.whyNot && <div className="muted small gate-about">{gate.whyNot}</div>}
            </>
          ),
        },
        { name: "For", look: "extra muted", cell: (gate) => gate.approvers?.join(", ") ?? "Any approver" },
        { name: "Asked", look: "extra end muted", cell: (gate) => <When at={gate.openedAt} /> },
        {
          name: "Deadline",
          look: "end muted",
          cell: (gate) => (gate.expiresAt ? <TimeLeft until={gate.expiresAt} /> : "None"),
        },
      ]}
    />
  );
}

export function InboxPage() {
  const { gates, plans, total } = useWaiting();
  const own = gates.data?.filter((gate) => !gate.whyNot) ?? [];
  const others = gates.data?.filter((gate) => gate.whyNot) ?? [];
  // Pages come oldest first, so the reader's own gates may lie behind other people's.
  const isSearching =
    useMay("decide") && gates.hasNextPage && own.length < others.length && others.length < MOST_SEARCHED;
  const { isFetching, isError, fetchNextPage } = gates;
  useEffect(() => {
    if (isSearching && !isFetching && !isError) void fetchNextPage();
  }, [isSearching, isFetching, isError, fetchNextPage]);
  return (
    <Page title="Approvals" lead="What is waiting for a person.">
      <Loaded query={gates}>
        {() =>
          own.length ? (
            <Gates label="Gates" gates={own} />
          ) : (
            !total &&
            plans.data && (
              <Empty icon={Inbox} title="Nothing is waiting for you">
                When a run reaches a <code>human.gate</code>, or a plan is proposed, it appears here with what you need
                to decide.
              </Empty>
            )
          )
        }
      </Loaded>
      {!others.length && <More query={gates} />}
      {!!plans.data?.length && (
        <Section title="Plans">
          <Table
            label="Plans"
            rows={plans.data}
            keyOf={({ id }) => id}
            columns={[
              {
                name: "Goal",
                look: "main",
                cell: (plan) => (
                  <>
                    <Link href={at`/plans/${plan.id}`} className="row-link two-lines">
                      {headline(plan.goal)}
                    </Link>
                    <div className="muted small">by {plan.proposedBy}</div>
                  </>
                ),
              },
              { name: "Status", look: "extra", cell: (plan) => <Status status={plan.status} /> },
              { name: "Proposed", look: "end muted", cell: (plan) => <When at={plan.proposedAt} /> },
            ]}
          />
          <More query={plans} />
        </Section>
      )}
      {others.length > 0 && (
        <Section title="Waiting for others">
          <Gates label="Gates for others" gates={others} />
          <More query={gates}>Show more, which may be yours</More>
        </Section>
      )}
    </Page>
  );
}
