import { lazy, memo, Suspense } from "react";

const Rendered = lazy(() => import("./RenderedMarkdown"));

const LONGEST_RENDERED = 100_000;

type Props = {
  text: string;
  /** Shown where it is not rendered, if the text itself has escapes that nobody wrote. */
  written?: string;
};

/** HTML in it is shown as text, and an image as a link, so that nothing is run or fetched. */
export const Markdown = memo(({ text, written = text }: Props) => {
  const plain = <p className="text">{written}</p>;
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
});
