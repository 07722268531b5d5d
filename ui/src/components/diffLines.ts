/** Reading a unified diff. Every line of the text is kept, whatever it is. */
import { wordForWord } from "../terminal";

export type DiffLine = { kind: "file" | "hunk" | "added" | "removed" | ""; text: string };
export type DiffFile = { name: string; lines: DiffLine[]; added: number; removed: number };

const HUNK = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/;

export const looksLikeDiff = (text: string) => new RegExp(HUNK, "m").test(text.slice(0, 5000));

export function diffLines(diff: string): DiffLine[] {
  const texts = wordForWord(diff).trimEnd().split("\n");
  // How many lines the hunk has yet to give. They tell a removed `-- a` above an added `++ b` from a file's heading.
  let [before, after] = [0, 0];
  let headingEnd = -1;
  return texts.map((text, at) => {
    const hunk = HUNK.exec(text);
    if (hunk) [before, after] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    if (text.startsWith("@")) return { kind: "hunk", text };
    if (text.startsWith("diff ")) [before, after] = [0, 0];
    if (!(before > 0 && after > 0) && text.startsWith("--- ") && texts[at + 1]?.startsWith("+++ ")) headingEnd = at + 1;
    if (at <= headingEnd || /^(diff|index) /.test(text)) return { kind: "file", text };
    if (!/^[+\\]/.test(text)) before--;
    if (!/^[-\\]/.test(text)) after--;
    return { kind: text.startsWith("+") ? "added" : text.startsWith("-") ? "removed" : "", text };
  });
}

function nameIn(lines: DiffLine[]): string {
  const heading = (start: string) => lines.find(({ kind, text }) => kind === "file" && text.startsWith(start))?.text;
  const path = (start: string) =>
    heading(start)
      ?.slice(4)
      .split("\t")[0]
      ?.replace(/^[ab]\//, "");
  const [was, now] = [path("--- "), path("+++ ")];
  if (!was || !now) return heading("diff ")?.replace(/^diff --git a\/(.+) b\/\1$/, "$1") ?? "";
  if (was === "/dev/null") return `${now} (new)`;
  if (now === "/dev/null") return `${was} (deleted)`;
  return was === now ? now : `${was} → ${now}`;
}

export function diffFiles(diff: string): DiffFile[] {
  const groups: DiffLine[][] = [];
  let awaitsPaths = false;
  for (const line of diffLines(diff)) {
    const mark = line.kind === "file" ? line.text.slice(0, 4) : "";
    if (!groups.length || mark === "diff" || (mark === "--- " && !awaitsPaths)) groups.push([]);
    if (mark === "diff" || mark === "--- ") awaitsPaths = mark === "diff";
    groups.at(-1)?.push(line);
  }
  return groups.map((lines) => {
    const total = (kind: string) => lines.filter((line) => line.kind === kind).length;
    return { name: nameIn(lines), lines, added: total("added"), removed: total("removed") };
  });
}
