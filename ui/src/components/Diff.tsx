import { useState } from "react";
import { counted } from "../format";
import { Button } from "./controls";
import { Scroller } from "./layout";

const LINES_AT_ONCE = 1000;

export const looksLikeDiff = (text: string) => /^@@ -\d+(,\d+)? \+\d+(,\d+)? @@/m.test(text.slice(0, 5000));

function kindOf(lines: string[], at: number): string {
  const line = lines[at] ?? "";
  // A removed `-- comment` begins as a file's heading does, but has no `+++` line below it.
  const namesFile = (first: number) => lines[first]?.startsWith("--- ") && lines[first + 1]?.startsWith("+++ ");
  if (/^(diff|index) /.test(line) || namesFile(at) || namesFile(at - 1)) return "file";
  return { "+": "added", "-": "removed", "@": "hunk" }[line.charAt(0)] ?? "";
}

/** A unified diff. */
export function Diff({ text }: { text: string }) {
  const [shown, setShown] = useState(LINES_AT_ONCE);
  const lines = text.trimEnd().split(/\r?\n/);
  return (
    <Scroller label="Diff" className="code diff">
      {lines.slice(0, shown).map((line, number) => (
        <div key={number} className={kindOf(lines, number)}>
          {line || " "}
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
