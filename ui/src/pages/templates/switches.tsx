import { api } from "../../api/client";
import { useAction } from "../../api/queries";
import { Switch } from "../../components/controls";
import { useMay } from "../../shell/session";

export function TemplateSwitch({ id, enabled }: { id: string; enabled: boolean }) {
  const change = useAction((enabled: boolean) => api.patch("/templates/{id}", { path: { id }, body: { enabled } }));
  return (
    <Switch label={`Enable the pipeline ${id}`} on={enabled} disabled={!useMay("edit")} onChange={change.mutate} />
  );
}
