import { Activity, Play, SearchX } from "lucide-react";
import type { Schemas } from "../../api/client";
import { LIST, usePages } from "../../api/queries";
import { Button, LinkButton } from "../../components/controls";
import { Empty, Loaded, More, Page } from "../../components/layout";
import { StatusFilter } from "../../components/Status";
import { useQueryString } from "../../shell/address";
import { useMay } from "../../shell/session";
import { TemplateFilter } from "../templates/TemplateFilter";
import { RunsTable } from "./RunsTable";

const STATUSES = ["running", "suspended", "queued", "failed", "completed", "cancelled"];

export function RunsPage() {
  const [{ templateId, status }, change] = useQueryString();
  const runs = usePages("/runs", { query: { templateId, status: status as Schemas["RunStatus"] } }, { every: LIST });
  const start = useMay("operate") && (
    <LinkButton href="/templates" variant="primary" icon={Play}>
      Start a run
    </LinkButton>
  );
  const clear = <Button onClick={() => change({ templateId: "", status: "" })}>Clear the filters</Button>;
  return (
    <Page title="Runs" actions={start}>
      <div className="filters">
        <StatusFilter statuses={STATUSES} value={status} onChange={(status) => change({ status })} />
        <TemplateFilter value={templateId} onChange={(templateId) => change({ templateId })} />
      </div>
      <Loaded query={runs}>
        {(items) =>
          items.length ? (
            <RunsTable runs={items} />
          ) : templateId || status ? (
            <Empty icon={SearchX} title="No run matches" action={clear} />
          ) : (
            <Empty icon={Activity} title="No runs yet">
              Start one from a pipeline's page, or with <code>stepwell run FILE</code>. It appears here as it begins.
            </Empty>
          )
        }
      </Loaded>
      <More query={runs}>Show older runs</More>
    </Page>
  );
}
