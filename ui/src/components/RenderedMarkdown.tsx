import { Children, isValidElement, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import gfm from "remark-gfm";
import { DataTable } from "./DataTable";
import { Diff } from "./Diff";
import { looksLikeDiff } from "./diffLines";

function Outside({ href, children }: { href?: string; children?: ReactNode }) {
  if (!href) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

/** What each element among these holds. */
const contentsOf = (elements: ReactNode): ReactNode[] =>
  Children.toArray(elements).flatMap((one) =>
    isValidElement<{ children?: ReactNode }>(one) ? [one.props.children] : [],
  );

const COMPONENTS: Components = {
  a: Outside,
  img: ({ src, alt }) => <Outside href={src}>Image: {alt || src}</Outside>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
  h1: "h2",
  table: ({ children }) => {
    const [columns = [], ...rows] = contentsOf(children).flatMap(contentsOf).map(contentsOf);
    return <DataTable label="Table" columns={columns} rows={rows} draw={(cell) => cell} />;
  },
  pre: ({ node }) => {
    const code = node?.children[0];
    if (code?.type !== "element") return null;
    const text = code.children.map((child) => (child.type === "text" ? child.value : "")).join("");
    const isDiff = String(code.properties.className) === "language-diff" || looksLikeDiff(text);
    return isDiff ? <Diff text={text} /> : <pre className="code">{text}</pre>;
  },
};

export default function RenderedMarkdown({ text }: { text: string }) {
  return (
    <ReactMarkdown remarkPlugins={[gfm]} components={COMPONENTS}>
      {text}
    </ReactMarkdown>
  );
}
