import { Pause, Play } from "lucide-react";
import { useState } from "react";
import { api, type Schemas } from "../api/client";
import { LIST, useAction, useGet } from "../api/queries";
import { Button, Field } from "../components/controls";
import { Dialog, FormDialog } from "../components/Dialog";
import { Notice } from "../components/layout";
import { When } from "../components/time";
import { counted } from "../format";
import { useMay } from "./session";

/** With no id, the whole workspace. */
type Target = { templateId?: string | null };

const usePauses = () => useGet("/pauses", {}, { every: LIST }).data?.items;
const nameOf = ({ templateId }: Target) => (templateId ? `the pipeline ${templateId}` : "the workspace");

function ResumeButton({ templateId }: Target) {
  const resume = useAction(() => api.post("/resume", { body: { templateId } }), { done: "Resumed" });
  return (
    useMay("operate") && (
      <Button
        small
        icon={Play}
        aria-label={`Resume ${nameOf({ templateId })}`}
        disabled={resume.isPending}
        onClick={() => resume.mutate()}
      >
        Resume
      </Button>
    )
  );
}

/** Offered while there is no such pause. The banner ends one. */
export function PauseButton({ templateId = null }: Target) {
  const [isAsking, setAsking] = useState(false);
  const pauses = usePauses();
  if (!useMay("operate") || pauses?.some((pause) => pause.templateId === templateId)) return null;
  return (
    <>
      <Button icon={Pause} onClick={() => setAsking(true)}>
        {templateId ? "Pause" : "Pause all"}
      </Button>
      {isAsking && (
        <FormDialog
          title={`Pause ${nameOf({ templateId })}?`}
          verb="Pause"
          done="Paused"
          onClose={() => setAsking(false)}
          submit={async (text) => {
            await api.post("/pause", { body: { templateId, reason: text("reason") } });
          }}
        >
          <p>New runs are still accepted, and wait as queued until you resume. Runs that have begun go on.</p>
          <Field label="Reason" optional>
            {(field) => <input {...field} name="reason" maxLength={500} autoComplete="off" />}
          </Field>
        </FormDialog>
      )}
    </>
  );
}

function PauseNotice({ pause }: { pause: Schemas["ListedPause"] }) {
  return (
    <Notice tone="wait" icon={Pause} action={<ResumeButton templateId={pause.templateId} />}>
      <strong>
        {pause.pausedBy} paused {nameOf(pause)}
      </strong>{" "}
      <When at={pause.pausedAt} />
      {pause.reason && `: ${pause.reason}`} · {counted(pause.queued, "run")} queued
    </Notice>
  );
}

/** One line on every page, however much is paused. */
export function PauseBanner() {
  const pauses = usePauses() ?? [];
  const [first, second] = pauses;
  if (!first) return null;
  return (
    <section className="pauses" aria-label="Pauses">
      {second ? <SeveralPauses pauses={pauses} /> : <PauseNotice pause={first} />}
    </section>
  );
}

function SeveralPauses({ pauses }: { pauses: Schemas["ListedPause"][] }) {
  const [isOpen, setOpen] = useState(false);
  const pipelines = pauses.filter((pause) => pause.templateId).length;
  const show = (
    <Button small onClick={() => setOpen(true)}>
      Show the pauses
    </Button>
  );
  return (
    <>
      <Notice tone="wait" icon={Pause} action={show}>
        <strong>
          {pipelines < pauses.length && "The workspace and "}
          {counted(pipelines, "pipeline")} are paused.
        </strong>{" "}
        New runs wait as queued.
      </Notice>
      {isOpen && (
        <Dialog title="What is paused" wide onClose={() => setOpen(false)}>
          <div className="stack">
            {pauses.map((pause) => (
              <PauseNotice key={pause.templateId} pause={pause} />
            ))}
          </div>
        </Dialog>
      )}
    </>
  );
}

/** On the page of a run that a pause holds. */
export function HeldNotice({ pause }: { pause: Schemas["PauseView"] }) {
  return (
    <Notice icon={Pause}>
      This run waits because {nameOf(pause)} is paused{pause.reason ? `: ${pause.reason}` : "."}
    </Notice>
  );
}
