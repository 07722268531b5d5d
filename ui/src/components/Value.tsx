import { ChevronRight } from "lucide-react";
import { useState } from "react";
import { asText, isCollection, toJson } from "../api/json";
import { count, counted } from "../format";
import { wordForWord } from "../terminal";
import { Button, CopyButton } from "./controls";
import { Diff } from "./Diff";
import { looksLikeDiff } from "./diffLines";

const ENTRIES_AT_ONCE = 50;
const CHARACTERS_AT_ONCE = 5000;

/** Any JSON value, of any size: only what is unfolded is drawn. Short lists and maps begin so, down to `levels`. */
export function Value({ value, levels = 2 }: { value: unknown; levels?: number }) {
  if (typeof value === "string" && looksLikeDiff(value)) return <Diff text={value} />;
  return (
    <div className="code value">
      <div className="grow">
        {hasEntries(value) ? <Entries of={value} levels={levels} /> : <Leaf value={value} bare />}
      </div>
      <CopyButton text={() => asText(value, 2)} />
    </div>
  );
}

export function hasEntries(value: unknown): value is Record<string, unknown> {
  return isCollection(value) && sizeOf(value) > 0;
}

const sizeOf = (value: object) => (Array.isArray(value) ? value.length : Object.keys(value).length);

function Leaf({ value, bare }: { value: unknown; bare?: boolean }) {
  if (typeof value !== "string" || value === "") return <span className="literal">{toJson(value)}</span>;
  return <LongText text={value} className={bare ? "" : "string"} />;
}

/** Text of any length, with the characters that have no shape spelt out. */
export function LongText({ text, className = "" }: { text: string; className?: string }) {
  const [shown, setShown] = useState(CHARACTERS_AT_ONCE);
  return (
    <span className={`text long ${className}`}>
      {wordForWord(text.slice(0, shown))}
      {text.length > shown && (
        <Button small onClick={() => setShown(shown * 5)}>
          Show more ({counted(text.length - shown, "character")} left)
        </Button>
      )}
    </span>
  );
}

function Entries({ of, levels }: { of: Record<string, unknown>; levels: number }) {
  const [shown, setShown] = useState(ENTRIES_AT_ONCE);
  const size = sizeOf(of);
  const entries = Array.isArray(of) ? Object.entries(of.slice(0, shown)) : Object.entries(of).slice(0, shown);
  return (
    <ul>
      {entries.map(([name, value]) => (
        <Entry key={name} name={name} value={value} levels={levels} open={levels > 0 && size <= 12} />
      ))}
      {size > shown && (
        <li>
          <Button small onClick={() => setShown(shown * 4)}>
            Show more ({count(size - shown)} left)
          </Button>
        </li>
      )}
    </ul>
  );
}

function Entry({ name, value, levels, open }: { name: string; value: unknown; levels: number; open: boolean }) {
  const [isOpen, setOpen] = useState(open);
  if (!hasEntries(value)) {
    const isDiff = typeof value === "string" && looksLikeDiff(value);
    return (
      <li className="leaf">
        <span className="key">{name}: </span>
        {isDiff ? <Diff text={value} /> : <Leaf value={value} />}
      </li>
    );
  }
  return (
    <li>
      <button type="button" className="fold" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <ChevronRight />
        <span className="key">{name}</span>
        <span className="muted">{counted(sizeOf(value), Array.isArray(value) ? "item" : "key")}</span>
      </button>
      {isOpen && <Entries of={value} levels={levels - 1} />}
    </li>
  );
}
