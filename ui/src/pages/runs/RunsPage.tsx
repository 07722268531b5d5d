import { Activity, Ban, Play, RotateCcw, SearchX } from "lucide-react";
import { useState } from "react";
import type { Schemas } from "../../api/client";
import { LIST, useGet, usePages } from "../../api/queries";
import { Button, LinkButton } from "../../components/controls";
import { Empty, Loaded, More, Page } from "../../components/layout";
import { count, counted } from "../../format";
import { useMay } from "../../shell/session";
import { BulkDialog, type Selection, type Verb } from "./BulkDialog";
import { type Filters, RunFilters, useRunFilters } from "./RunFilters";
import { RunsTable } from "./RunsTable";
import "./runs.css";

export function RunsPage() {
  const filtering = useRunFilters();
  const { filters, isFiltered, change, clear } = filtering;
  const runs = usePages("/runs", { query: filters }, { every: LIST });
  const start = useMay("operate") && (
    <LinkButton href="/templates" variant="primary" icon={Play}>
      Start a run
    </LinkButton>
  );
  const addLabel = (pair: string) => change({ label: [...new Set([...(filters.label ?? []), pair])] });
  return (
    <Page title="Runs" actions={start}>
      <RunFilters {...filtering} />
      <Loaded query={runs}>
        {(items) => (
          <Found
            // A selection belongs to the filters that it was made under.
            key={JSON.stringify(filters)}
            runs={items}
            filters={isFiltered ? filters : undefined}
            hasMore={runs.hasNextPage}
            onLabel={addLabel}
            onClear={clear}
          />
        )}
      </Loaded>
      <More query={runs}>Show older runs</More>
    </Page>
  );
}

type FoundProps = {
  runs: Schemas["RunSummary"][];
  filters?: Filters;
  hasMore: boolean;
  onLabel: (pair: string) => void;
  onClear: () => void;
};

function Found({ runs, filters, hasMore, onLabel, onClear }: FoundProps) {
  const [chosen, choose] = useState<string[] | "all">([]);
  const [asking, ask] = useState<{ verb: Verb; selection: Selection }>();
  const mayOperate = useMay("operate");
  const ids = chosen === "all" ? runs.map(({ id }) => id) : chosen;
  const offersAll = !!filters && hasMore && ids.length >= runs.length;
  const total = useGet("/runs/count", { query: filters }, { enabled: offersAll }).data;
  const matching = total && `${count(total.count)}${total.more ? " and more" : ""} that match`;
  const begin = (verb: Verb) => ask({ verb, selection: chosen === "all" ? { filter: filters } : { ids } });
  return (
    <>
      {runs.length ? (
        <RunsTable
          runs={runs}
          onLabel={onLabel}
          selection={mayOperate ? { keys: ids, onChange: choose, nameOf: (run) => `run ${run.id}` } : undefined}
        />
      ) : filters ? (
        <Empty icon={SearchX} title="No run matches" action={<Button onClick={onClear}>Clear the filters</Button>} />
      ) : (
        <Empty icon={Activity} title="No runs yet">
          Start one from a pipeline's page, or with <code>stepwell run FILE</code>. It appears here as it begins.
        </Empty>
      )}
      {ids.length > 0 && (
        <section className="card row wrap run-selection" aria-label="Selected runs">
          <span role="status">
            {chosen === "all" ? `All ${matching} are selected` : `${counted(ids.length, "run")} selected`}
          </span>
          {chosen !== "all" && offersAll && matching && (
            <Button small onClick={() => choose("all")}>
              Select all {matching}
            </Button>
          )}
          <Button small variant="quiet" onClick={() => choose([])}>
            Select none
          </Button>
          <div className="row">
            <Button icon={Ban} onClick={() => begin("cancel")}>
              Cancel runs
            </Button>
            <Button icon={RotateCcw} variant="primary" onClick={() => begin("retry")}>
              Retry runs
            </Button>
          </div>
        </section>
      )}
      {asking && (
        <BulkDialog
          {...asking}
          onClose={(hasActed) => {
            ask(undefined);
            if (hasActed) choose([]);
          }}
        />
      )}
    </>
  );
}
