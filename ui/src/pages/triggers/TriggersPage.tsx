import { Page } from "../../components/layout";
import { SubPages } from "../../components/SubPages";
import { at, useQueryString } from "../../shell/address";
import { TemplateFilter } from "../templates/TemplateFilter";
import { Deliveries, Firings } from "./history";
import { Triggers } from "./Triggers";
import "./triggers.css";

const PAGES = [
  ["Triggers", "/triggers"],
  ["Firings", "/triggers/firings"],
  ["Webhook deliveries", "/triggers/deliveries"],
];

export function TriggersPage({ params: { view } }: { params: { view?: string } }) {
  const [{ templateId }, change] = useQueryString();
  const View = view === "firings" ? Firings : view === "deliveries" ? Deliveries : Triggers;
  const filter = (
    <div className="filters">
      <TemplateFilter value={templateId} onChange={(templateId) => change({ templateId })} />
    </div>
  );
  return (
    <Page title="Triggers" lead="What starts runs, and why something started none." actions={filter}>
      <SubPages label="Triggers" pages={PAGES} search={templateId && at`?templateId=${templateId}`} />
      <View templateId={templateId} />
    </Page>
  );
}
