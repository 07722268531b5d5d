import { ShieldHalf } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { api, type Schemas } from "../../api/client";
import { useGet } from "../../api/queries";
import { Button } from "../../components/controls";
import { FormDialog } from "../../components/Dialog";
import { Loaded, Notice } from "../../components/layout";
import { listed } from "../../format";
import { useMay } from "../../shell/session";
import { wordForWord } from "../../terminal";

type Version = Schemas["VersionView"];

/** Says why the published version is confined, if it is, and lets the owner adopt it. */
export function Confined({ version }: { version: Version }) {
  // Kept as it was, so that what is adopted is what was read, whatever is published meanwhile.
  const [adopting, adopt] = useState<Version>();
  const isOwner = useMay("own");
  const mayEdit = useMay("edit");
  const action = isOwner && (
    <Button small onClick={() => adopt(version)}>
      Adopt…
    </Button>
  );
  return (
    <>
      {version.confined && (
        <Notice icon={ShieldHalf} action={action}>
          Version {version.version} runs confined, since {listed(version.authors)} had a hand in it.{" "}
          {mayEdit && <Link href="/settings/trust">See what the owner allows</Link>}
        </Notice>
      )}
      {adopting && <AdoptDialog version={adopting} onClose={() => adopt(undefined)} />}
    </>
  );
}

function AdoptDialog({ version: { id, version, authors, files }, onClose }: { version: Version; onClose: () => void }) {
  const whole = useGet("/templates/{id}/versions/{version}", { path: { id, version: String(version) } });
  return (
    <FormDialog
      title={`Adopt version ${version}?`}
      verb="Adopt"
      wide
      done="It is published again, as your own"
      submit={() => api.post("/templates/{id}/versions/{version}/adopt", { path: { id, version: Number(version) } })}
      onClose={onClose}
    >
      <Notice tone="wait">
        What {listed(authors)} wrote will run as your own work does: unconfined, with all that the worker's account can
        reach. Read it first.
      </Notice>
      <Loaded query={whole}>{({ source }) => <pre className="code">{wordForWord(source)}</pre>}</Loaded>
      {files.length > 0 && (
        <div className="row wrap">
          You also adopt its files:
          {files.map((name) => (
            <a
              key={name}
              href={api.address("/templates/{id}/versions/{version}/files/{name}", {
                path: { id, version: String(version), name },
              })}
            >
              {name}
            </a>
          ))}
        </div>
      )}
    </FormDialog>
  );
}
