import { Link } from "wouter";
import type { Schemas } from "../../api/client";
import { Status, Tag } from "../../components/Status";
import { type Column, Table } from "../../components/Table";
import { Elapsed, When } from "../../components/time";
import { costOf, hasCost } from "../../cost";
import { shortId } from "../../format";
import { at } from "../../shell/address";

type Run = Schemas["RunSummary"];

export const startedBy = (run: Run) =>
  run.parentRunId ? "another run" : run.event === "manual" || run.retryOf ? run.startedBy : run.event;

const COLUMNS: Column<Run>[] = [
  { name: "Status", cell: (run) => <Status status={run.status} /> },
  {
    name: "Pipeline",
    look: "main",
    cell: (run) => (
      <>
        <div className="row">
          <Link href={at`/runs/${run.id}`} className="row-link clip">
            {run.templateName}
          </Link>
          {run.dryRun && <Tag>Dry run</Tag>}
          {run.retryOf && <Tag>Retry</Tag>}
        </div>
        {run.status === "failed" && <div className="muted small">{run.error}</div>}
      </>
    ),
  },
  { name: "Run", look: "extra muted", cell: (run) => <span className="mono">{shortId(run.id)}</span> },
  { name: "Started by", look: "extra muted", cell: startedBy },
  { name: "Duration", look: "extra end muted", cell: (run) => <Elapsed from={run.startedAt} to={run.finishedAt} /> },
  { name: "Cost", look: "extra end muted figure", cell: costOf },
  { name: "Started", look: "end muted", cell: (run) => <When at={run.createdAt} /> },
];

export function RunsTable({ runs }: { runs: Run[] }) {
  const columns = runs.some(hasCost) ? COLUMNS : COLUMNS.filter(({ name }) => name !== "Cost");
  return <Table label="Runs" rows={runs} keyOf={(run) => run.id} columns={columns} />;
}
