import { Inbox } from "lucide-react";
import { Link } from "wouter";
import { Empty, Loaded, More, Page, Section } from "../../components/layout";
import { Status } from "../../components/Status";
import { Table } from "../../components/Table";
import { TimeLeft, When } from "../../components/time";
import { at } from "../../shell/address";
import { gateAddress, headline, useWaiting } from "./waiting";

export function InboxPage() {
  const { gates, plans, total } = useWaiting();
  return (
    <Page title="Approvals" lead="What is waiting for a person.">
      <Loaded query={gates}>
        {(items) =>
          items.length ? (
            <Table
              label="Gates"
              rows={items}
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
                      <div className="muted small">
                        {gate.templateId} · {gate.path}
                      </div>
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
      <More query={gates} />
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
    </Page>
  );
}
