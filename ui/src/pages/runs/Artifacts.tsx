import { FileDown, Package } from "lucide-react";
import { api } from "../../api/client";
import { LIST, useGet } from "../../api/queries";
import { Empty, Loaded, Section } from "../../components/layout";
import { bytes } from "../../format";

/** Of the whole run, or of one step. */
export function Artifacts({ runId, stepId, live }: { runId: string; stepId?: string; live: boolean }) {
  const artifacts = useGet("/runs/{id}/artifacts", { path: { id: runId } }, { every: live && LIST });
  const files = artifacts.data?.items.filter((file) => !stepId || file.stepId === stepId) ?? [];
  const list = (
    <ul className="entries">
      {files.map((file) => (
        <li key={file.name} className="row">
          <FileDown className="muted" />
          <a
            className="grow clip"
            href={api.address("/runs/{id}/artifacts/{name}", { path: { id: runId, name: file.name } })}
          >
            {file.name}
          </a>
          <span className="muted small figure">
            {[!stepId && file.stepId, bytes(file.size)].filter(Boolean).join(" · ")}
          </span>
        </li>
      ))}
    </ul>
  );
  if (stepId) return files.length > 0 && <Section title="Artifacts">{list}</Section>;
  return (
    <Loaded query={artifacts}>
      {() =>
        files.length ? (
          list
        ) : (
          <Empty icon={Package} title="No artifacts">
            Files that match a step's <code>artifacts</code> are kept here for download.
          </Empty>
        )
      }
    </Loaded>
  );
}
