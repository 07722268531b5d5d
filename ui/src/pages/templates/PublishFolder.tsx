/** Publishing a folder from the browser. The plan is shown first, and what is then done is that plan or nothing. */
import { FolderUp } from "lucide-react";
import { useId, useState } from "react";
import { api, type Schemas } from "../../api/client";
import { useAction } from "../../api/queries";
import { Button, Field, Switch, TextField } from "../../components/controls";
import { Dialog } from "../../components/Dialog";
import { DiffByFile } from "../../components/Diff";
import { Fold, Notice, Refusal } from "../../components/layout";
import { Tag, type Tone } from "../../components/Status";
import { Table } from "../../components/Table";
import { capitalised, counted } from "../../format";
import { useTemplates } from "./TemplateFilter";

type Plan = Schemas["PublishedView"];
type Sent = [path: string, content: Blob][];

const LARGEST_REQUEST = 25 * 1024 * 1024;
const MOST_WARNINGS = 50;
const TONES: Record<string, Tone> = { added: "good", restored: "good", changed: "busy", deleted: "bad", kept: "wait" };

/** Read now, so that what is published is what was planned. Hidden files, such as `.env`, never leave the machine. */
async function read(picked: File[]): Promise<Sent> {
  const pathOf = (file: File) => file.webkitRelativePath.split("/").slice(1).join("/");
  const files = picked.filter((file) => !/(^|\/)(\.|(node_modules|site-packages)\/)/.test(pathOf(file)));
  if (files.reduce((sum, file) => sum + file.size, 0) > LARGEST_REQUEST) {
    throw new Error("The folder holds more than 25 MB. Choose a smaller one, or use `stepwell publish`.");
  }
  return Promise.all(
    files.map(async (file) => {
      const bytes = new Uint8Array(await file.arrayBuffer());
      // A browser cannot see a file's mode.
      const isScript = String.fromCharCode(...bytes.slice(0, 2)) === "#!";
      return [pathOf(file), new Blob([bytes], { type: isScript ? "application/x-executable" : "" })];
    }),
  );
}

function formOf(files: Sent, options: object): FormData {
  const form = new FormData();
  form.append("options", JSON.stringify({ ...options, keepModes: true }));
  for (const [path, content] of files) form.append("files", content, path);
  return form;
}

export function PublishFolder() {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button icon={FolderUp} onClick={() => setOpen(true)}>
        Publish a folder…
      </Button>
      {isOpen && <FolderDialog onClose={() => setOpen(false)} />}
    </>
  );
}

function FolderDialog({ onClose }: { onClose: () => void }) {
  const [picked, setPicked] = useState<File[]>([]);
  const [typed, setTyped] = useState({ below: "", source: "", vars: "" });
  const [prune, setPrune] = useState(false);
  const sources = new Set(useTemplates().data?.flatMap(({ origin }) => origin?.source ?? []));
  const list = useId();
  const options = {
    paths: [typed.below.trim() || "."],
    source: typed.source.trim() || undefined,
    vars: typed.vars.trim() || undefined,
    prune,
  };
  const planning = useAction(
    async () => {
      const files = await read(picked);
      return { files, plan: await api.post("/publish/plan", { raw: formOf(files, options) }) };
    },
    { inPlace: true },
  );
  const publishing = useAction(
    ({ files, plan }: { files: Sent; plan: Plan }) =>
      api.post("/publish", { raw: formOf(files, { ...options, plan: plan.plan }) }),
    { inPlace: true, done: "The folder is published.", onDone: onClose },
  );
  const text = (name: keyof typeof typed) => ({
    value: typed[name],
    onChange: ({ target }: { target: HTMLInputElement }) => setTyped({ ...typed, [name]: target.value }),
  });
  const planned = planning.data;
  const deletions = planned?.plan.changes.filter(({ action }) => action === "deleted").length;
  return (
    <Dialog title={planned ? "Publish these changes?" : "Publish a folder"} wide={!!planned} onClose={onClose}>
      {/* It stays in the page, since a file input cannot be filled again. */}
      <form
        className="stack"
        style={planned && { display: "none" }}
        onSubmit={(event) => {
          event.preventDefault();
          planning.mutate();
        }}
      >
        <Field label="Folder" help="Its pipelines, agents and variables are published together, or not at all.">
          {(control) => (
            <input
              {...control}
              {...{ webkitdirectory: "" }}
              type="file"
              required
              onChange={({ target }) => setPicked([...(target.files ?? [])])}
            />
          )}
        </Field>
        <TextField
          label="Source"
          optional={!prune}
          list={list}
          help="A name for where these files come from, such as their repository."
          {...text("source")}
        />
        <datalist id={list}>
          {[...sources].map((source) => (
            <option key={source} value={source} />
          ))}
        </datalist>
        <Field label="Prune" help="Also delete what this source published and no longer has.">
          {(control) => <Switch {...control} on={prune} onChange={setPrune} />}
        </Field>
        <Fold name="More">
          <TextField
            label="Subfolder"
            optional
            help="Publish only this part. Its pipelines may list files from the rest."
            {...text("below")}
          />
          <TextField
            label="Variables"
            optional
            help="The NAME of vars.NAME.yaml. By default, this workspace's."
            {...text("vars")}
          />
        </Fold>
        <Refusal error={planning.error} />
        <div className="row end">
          <Button onClick={onClose}>Back</Button>
          <Button type="submit" variant="primary" disabled={planning.isPending}>
            Show the plan
          </Button>
        </div>
      </form>
      {planned && (
        <div className="stack">
          <PlanShown plan={planned.plan} />
          <Refusal error={publishing.error} />
          <div className="row end">
            <Button
              onClick={() => {
                planning.reset();
                publishing.reset();
              }}
            >
              Back
            </Button>
            <Button
              variant={deletions ? "danger" : "primary"}
              disabled={publishing.isPending}
              onClick={() => publishing.mutate(planned)}
            >
              {deletions ? `Publish, and delete ${deletions}` : "Publish"}
            </Button>
          </div>
        </div>
      )}
    </Dialog>
  );
}

function PlanShown({ plan: { changes, warnings, passedOver } }: { plan: Plan }) {
  const changed = changes.filter(({ action }) => action !== "unchanged");
  const lines = warnings.map(({ file, line, message, remedy }) =>
    [file && `${file}${line ? `:${line}` : ""}:`, message, remedy].filter(Boolean).join(" "),
  );
  return (
    <>
      <p className="muted">
        {counted(changed.length, "change")}, and {changes.length - changed.length} unchanged.
      </p>
      {changed.length > 0 && (
        <Table
          label="Changes"
          rows={changed}
          keyOf={({ kind, id }) => `${kind}/${id}`}
          columns={[
            {
              name: "Change",
              look: "tight",
              cell: ({ action }) => <Tag tone={TONES[action]}>{capitalised(action)}</Tag>,
            },
            { name: "What", look: "main", cell: ({ kind, id }) => `${capitalised(kind)} ${id}` },
            { name: "File", look: "extra end muted", cell: ({ file }) => file },
          ]}
        />
      )}
      {lines.length > 0 && <Notice tone="wait">{lines.slice(0, MOST_WARNINGS).join("\n")}</Notice>}
      {lines.length > MOST_WARNINGS && (
        <Fold name={counted(lines.length - MOST_WARNINGS, "more warning")}>
          <p className="text small">{lines.slice(MOST_WARNINGS).join("\n")}</p>
        </Fold>
      )}
      {passedOver.length > 0 && (
        <Fold name={`Passed over ${counted(passedOver.length, "other file")}`}>
          <p className="text small mono">{passedOver.join("\n")}</p>
        </Fold>
      )}
      <DiffByFile text={changes.map(({ diff }) => diff).join("")} />
    </>
  );
}
