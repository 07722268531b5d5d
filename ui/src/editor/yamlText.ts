/** Changes a YAML or JSON file through its document, so that comments and every digit stay. */
import { diff3Merge } from "node-diff3";
import {
  type Document,
  isAlias,
  isCollection,
  isMap,
  isPair,
  isScalar,
  isSeq,
  type Node,
  parseDocument,
  type ToStringOptions,
  visit,
  type YAMLMap,
} from "yaml";
import { toJson } from "../api/json";

export type Location = (string | number)[];
export type Data = Record<string, unknown>;

const READING = { intAsBigInt: true, merge: true, logLevel: "error" } as const;
const WRITING = { lineWidth: 0, flowCollectionPadding: false };
const LOOKS_LIKE_JSON = /^\s*\{\s*"/;
const MOST_LINES_MERGED = 6000;

export const isData = (value: unknown): value is Data =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
export const dataOf = (value: unknown): Data => (isData(value) ? value : {});
export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export function valueAt(data: unknown, location: Location): unknown {
  return location.reduce(
    (holder, key) => (Object.hasOwn(Object(holder), key) ? (holder as Data)[key] : undefined),
    data,
  );
}

/** The server takes the values of these maps as text, so a bare 3.10 in one is not 3.1. */
const holdsTexts = (at: Location) =>
  (at.length === 1 || at.at(-2) === "with") && /^(env|labels|headers|query)$/.test(`${at.at(-1)}`);

/** `at` is where the document stands in its file. It is not changed, so what is not edited stays as it was written. */
function dataIn(document: Document, at: Location): unknown {
  const restore: (() => void)[] = [];
  visit(document, {
    Scalar(place, node, path) {
      const { value, source } = node;
      if (place !== "value" || !/number|bigint/.test(typeof value) || `${value}` === source) return;
      if (!holdsTexts([...at, ...path.filter(isPair).map(({ key }) => `${key}`)].slice(0, -1))) return;
      node.value = source;
      restore.push(() => Object.assign(node, { value }));
    },
  });
  const data = document.toJS({ maxAliasCount: 10_000 });
  for (const undo of restore) undo();
  return data;
}

/** Throws the first fault of a text that is no YAML. */
export function read(text: string, at: Location = []): { document: Document; data: unknown } {
  const document = parseDocument(text, READING);
  if (document.errors[0]) throw new Error(document.errors[0].message.split("\n")[0]?.replace(/:$/, "."));
  return { document, data: dataIn(document, at) };
}

/** What was typed in a field. To YAML, a bare `{{ name }}` is a map whose key is a map, and nobody means that. */
export function readTyped(text: string, at: Location): unknown {
  const { document, data } = read(text, at);
  visit(document, {
    Pair(_, { key }) {
      if (isCollection(key)) throw new Error('Put quotes around a value that begins with a placeholder: "{{ name }}".');
    },
  });
  return data;
}

export function written(value: unknown): string {
  const document = parseDocument("", READING) as Document;
  document.contents = nodeOf(document, value);
  return spelt(document, WRITING);
}

/** The server reads U+0085, U+2028 and U+2029 as line breaks, and a block cannot hold a first tab or only spaces. */
function spelt(document: Document, options: ToStringOptions): string {
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === "string" && /^\s*\t|^\s+$|[\x85\u2028\u2029]/.test(node.value))
        node.type = "QUOTE_DOUBLE";
    },
  });
  const escaped = (mark: string) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return document.toString(options).replace(/[\x85\u2028\u2029]/g, escaped);
}

const nodeOf = (document: Document, value: unknown) => document.createNode(value, { aliasDuplicateObjects: false });

/** If `change` takes away an anchor, its value moves to the first alias of it. */
export function keepingAnchors(document: Document, change: () => void) {
  const anchored = new Map<string, Node>();
  visit(document, { Value: (_, node) => void (node.anchor && anchored.set(node.anchor, node)) });
  change();
  const seen = new Set<string | undefined>();
  visit(document, {
    Value: (_, node) => void seen.add(node.anchor),
    Alias: (_, { source }) => (seen.has(source) ? undefined : anchored.get(source)),
  });
}

/** The changed lines `b`, with those that are only neighbours of the change as they were in `a`. */
function respelt({ a, o, b }: Record<"a" | "o" | "b", string[]>): string[] {
  return a.length === o.length ? b.map((line) => a[o.indexOf(line)] ?? line) : b;
}

/** The text after `change`. Lines that it did not touch keep their spelling. */
export function rewritten(text: string, change: (document: Document) => void): string {
  const { document } = read(text);
  if (LOOKS_LIKE_JSON.test(text)) {
    change(document);
    return `${toJson(document.toJS(), 2)}\n`;
  }
  const indent = Math.max(/^\w+:.*\n( +)[-\w]/m.exec(text)?.[1]?.length ?? 2, 2);
  const options = { ...WRITING, indent, indentSeq: !/^\w+:.*\n- /m.test(text) };
  const before = spelt(document, options);
  keepingAnchors(document, () => change(document));
  const after = spelt(document, options);
  if (after === before) return text;
  const lines = text.split("\n");
  if (before === text || lines.length > MOST_LINES_MERGED) return after;
  const regions = diff3Merge(lines, before.split("\n"), after.split("\n"));
  const merged = regions.flatMap((region) => region.ok ?? respelt(region.conflict)).join("\n");
  const again = parseDocument(merged, READING);
  return !again.errors.length && spelt(again, options) === after ? merged : after;
}

/** The collection there, made if need be. One that is an alias, or comes by `<<`, becomes a copy of its own. */
export function collectionAt(document: Document, location: Location, empty: object = {}) {
  if (!isCollection(document.contents)) document.contents = nodeOf(document, {});
  let holder = document.contents as YAMLMap;
  location.forEach((key, depth) => {
    let node: unknown = holder.get(key, true);
    if (!isCollection(node)) {
      const next = location[depth + 1];
      const inherited = valueAt(holder.toJS(document), [key]);
      const blank = next === undefined ? empty : typeof next === "number" ? [] : {};
      node = replace(document, holder, key, typeof inherited === "object" && inherited ? inherited : blank);
    }
    holder = node as YAMLMap;
    // What begins as `[]` or `{}` should not grow along one line.
    if (!holder.items.length) holder.flow = false;
  });
  return holder;
}

function replace(document: Document, holder: YAMLMap, key: string | number, value: unknown) {
  const [old, node]: [unknown, ReturnType<typeof nodeOf>] = [holder.get(key, true), nodeOf(document, value)];
  if (isScalar(old) || isCollection(old) || isAlias(old)) {
    Object.assign(node, { comment: old.comment, commentBefore: old.commentBefore });
    if (!isAlias(old)) Object.assign(node, { anchor: old.anchor });
  }
  const steps = isMap(holder) ? holder.items.findIndex((pair) => `${pair.key}` === "steps") : -1;
  // The settings of a pipeline, or of a loop, belong above its steps.
  if (steps >= 0 && !holder.has(key) && key !== "finally" && key !== "notes")
    holder.items.splice(steps, 0, document.createPair(key, node));
  else holder.set(key, node);
  return node;
}

/** Undefined removes it. Within a map or a list, what stays the same keeps its comments. */
export function setAt(document: Document, location: Location, value: unknown): void {
  const [above, key] = [location.slice(0, -1), location.at(-1) as string | number];
  const holder = collectionAt(document, above, typeof key === "number" ? [] : {});
  const old: unknown = holder.get(key, true);
  if (value === undefined) {
    holder.delete(key);
    if (!holder.items.length && isMap(holder) && typeof above.at(-1) === "string") setAt(document, above, undefined);
  } else if (isMap(old) && isData(value) && old.items.length && !old.has("<<")) {
    old.items = old.items.filter(
      (pair) => isScalar(pair.key) && typeof pair.key.value === "string" && Object.hasOwn(value, pair.key.value),
    );
    for (const [name, inner] of Object.entries(value)) setAt(document, [...location, name], inner);
  } else if (isSeq(old) && Array.isArray(value) && old.items.length === value.length) {
    for (const [index, inner] of value.entries()) setAt(document, [...location, index], inner);
  } else if (isScalar(old) && old.value === value) {
    return;
  } else if (isScalar(old) && typeof old.value === "string" && typeof value === "string") {
    if (!old.value) old.type = "PLAIN";
    old.value = value;
    if (value.includes("\n") && !holder.flow) old.type = "BLOCK_LITERAL";
  } else {
    replace(document, holder, key, value);
  }
}
