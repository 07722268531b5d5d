import { ChevronRight } from "lucide-react";
import { useMemo, useState } from "react";
import { count, counted } from "../format";
import { Button } from "./controls";
import { type DiffFile, type DiffLine, diffFiles, diffLines } from "./diffLines";
import { Scroller } from "./layout";

const LINES_AT_ONCE = 1000;
const FILES_AT_ONCE = 100;

function Lines({ lines, label }: { lines: DiffLine[]; label: string }) {
  const [shown, setShown] = useState(LINES_AT_ONCE);
  return (
    <Scroller label={label} className="code diff">
      {lines.slice(0, shown).map(({ kind, text }, number) => (
        <div key={number} className={kind}>
          {text || " "}
        </div>
      ))}
      {lines.length > shown && (
        <Button small onClick={() => setShown(shown * 3)}>
          Show more ({counted(lines.length - shown, "line")} left)
        </Button>
      )}
    </Scroller>
  );
}

/** A unified diff. */
export function Diff({ text }: { text: string }) {
  return <Lines label="Diff" lines={useMemo(() => diffLines(text), [text])} />;
}

function Totals({ added, removed }: { added: number; removed: number }) {
  return (
    <span className="figure diff-totals">
      <span data-tone="good">+{count(added)}</span> <span data-tone="bad">−{count(removed)}</span>
    </span>
  );
}

function File({ file, open }: { file: DiffFile; open: boolean }) {
  const [isOpen, setOpen] = useState(open);
  const name = file.name || "Changes";
  return (
    <div className="diff-file">
      <button type="button" className="fold" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <ChevronRight />
        <span className="grow mono text">{name}</span>
        <Totals {...file} />
      </button>
      {isOpen && <Lines label={`Diff of ${name}`} lines={file.lines} />}
    </div>
  );
}

/** A unified diff, file by file. The first files begin unfolded, and the others are drawn when they are asked for. */
export function DiffByFile({ text, name }: { text: string; name?: string }) {
  const files = useMemo(() => diffFiles(text), [text]);
  const [shown, setShown] = useState(FILES_AT_ONCE);
  if (!text.trim()) return <p className="muted">Nothing differs.</p>;
  const total = (size: (file: DiffFile) => number) => files.reduce((sum, file) => sum + size(file), 0);
  let drawn = 0;
  const unfolded = files.filter(({ lines }, at) => {
    const fits = drawn < LINES_AT_ONCE && at < FILES_AT_ONCE;
    drawn += lines.length;
    return fits;
  }).length;
  return (
    <div className="diff-files">
      {files.length > 1 && (
        <p className="muted small">
          {counted(files.length, "file")},{" "}
          <Totals added={total((file) => file.added)} removed={total((file) => file.removed)} />
          {unfolded < files.length &&
            `. It is long, so the last ${counted(files.length - unfolded, "file")} began folded.`}
        </p>
      )}
      {files.slice(0, shown).map((file, at) => (
        <File key={at} file={{ ...file, name: name ?? file.name }} open={at < unfolded} />
      ))}
      {files.length > shown && (
        <Button small onClick={() => setShown(shown * 3)}>
          Show more ({counted(files.length - shown, "file")} left)
        </Button>
      )}
    </div>
  );
}
