/** Outside the editor's own chunk, so nothing heavy may be imported here. */
import { Plus, Upload } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { useLocation } from "wouter";
import { ApiError, api } from "../api/client";
import { useAction } from "../api/queries";
import { Button, TextField } from "../components/controls";
import { FormDialog } from "../components/Dialog";
import { toast } from "../components/Toasts";
import { at } from "../shell/address";

type PickerProps = { onPick: (file: File) => void; children: (open: () => void) => ReactNode };

export function FilePicker({ onPick, children }: PickerProps) {
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      {children(() => input.current?.click())}
      <input
        ref={input}
        type="file"
        hidden
        onChange={({ target }) => {
          if (target.files?.[0]) onPick(target.files[0]);
          target.value = "";
        }}
      />
    </>
  );
}

const idFrom = (name: string) => (name.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? []).join("-").slice(0, 128);
const scalar = (text: string) =>
  /^(?!(true|false|null)$)\p{L}([\p{L}\d .-]*[\p{L}\d])?$/iu.test(text) ? text : JSON.stringify(text);

async function begin(raw: BodyInit, query: { id?: string; file?: string }) {
  try {
    return await api.post("/templates", { query: { ...query, revision: "new" }, raw });
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 409)) throw error;
    const remedy = query.file ? "Open it in the editor, and import the file there." : "Choose another.";
    throw new Error(`A pipeline already has this id. ${remedy}`);
  }
}

export function NewPipeline() {
  const [, navigate] = useLocation();
  const [name, setName] = useState<string>();
  const [given, setId] = useState<string>();
  const open = ({ id }: { id: string }) => navigate(at`/templates/${id}/edit`);
  const importing = useAction((file: File) => begin(file, { file: file.name }), {
    onDone(saved) {
      if (!saved.valid) toast(`It is imported as a draft with faults. ${saved.faults[0]?.message}`, "bad");
      open(saved);
    },
  });
  const id = given ?? idFrom(name ?? "");
  const create = () => begin(`id: ${scalar(id)}\nname: ${scalar(name?.trim() ?? id)}\nsteps: []\n`, { id });
  return (
    <>
      <FilePicker onPick={importing.mutate}>
        {(pick) => (
          <Button icon={Upload} disabled={importing.isPending} onClick={pick}>
            Import
          </Button>
        )}
      </FilePicker>
      <Button variant="primary" icon={Plus} onClick={() => setName("")}>
        New pipeline
      </Button>
      {name !== undefined && (
        <FormDialog title="New pipeline" verb="Create" submit={create} onDone={open} onClose={() => setName(undefined)}>
          <TextField label="Name" value={name} onChange={({ target }) => setName(target.value)} />
          <TextField
            label="Id"
            help="Commands and other pipelines call it this. It cannot be changed later."
            value={id}
            onChange={({ target }) => setId(target.value)}
          />
        </FormDialog>
      )}
    </>
  );
}
