import { lazy, Suspense } from "react";

const Rendered = lazy(() => import("./RenderedMarkdown"));

const LONGEST_RENDERED = 100_000;

/** HTML in it is shown as text, and an image as a link, so that nothing is run or fetched. */
export function Markdown({ text }: { text: string }) {
  const plain = <p className="text">{text}</p>;
  return (
    <div className="prose">
      {text.length > LONGEST_RENDERED ? (
        plain
      ) : (
        <Suspense fallback={plain}>
          <Rendered text={text} />
        </Suspense>
      )}
    </div>
  );
}
