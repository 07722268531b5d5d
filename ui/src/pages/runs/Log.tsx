import { Download } from "lucide-react";
import { useLayoutEffect, useRef } from "react";
import { api, type Schemas } from "../../api/client";
import { LIVE, usePages } from "../../api/queries";
import { Loaded, More, Scroller } from "../../components/layout";

type Chunk = Schemas["LogChunk"];

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are a terminal's colours and cursor moves.
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** Chunks that follow on from each other, joined. */
function passages(chunks: Chunk[], byStream: boolean) {
  const joined: (Chunk & { isFirst: boolean })[] = [];
  for (const chunk of chunks) {
    const last = joined.at(-1);
    const goesOn = last?.seq === chunk.seq && last.attempt === chunk.attempt;
    if (goesOn && (!byStream || last.stream === chunk.stream)) last.text += chunk.text;
    else joined.push({ ...chunk, isFirst: !goesOn });
  }
  return joined;
}

type Props = {
  runId: string;
  seq?: number;
  live: boolean;
  /** An agent's own words come on stdout, and are set apart from its prompts and tool calls. */
  transcript?: boolean;
};

/** The end of a run's text, or of one node's. It follows new text unless the reader has scrolled up. */
export function Log({ runId, seq, live, transcript = false }: Props) {
  const request = { path: { id: runId }, query: { seq } };
  const log = usePages("/runs/{id}/logs/tail", request, { every: live && LIVE, backwards: true });
  const pane = useRef<HTMLDivElement>(null);
  const following = useRef(true);
  const fromEnd = useRef<number>(null);
  useLayoutEffect(() => {
    const element = pane.current;
    if (!element || !log.data || log.isFetchingNextPage) return;
    if (fromEnd.current !== null) element.scrollTop = element.scrollHeight - fromEnd.current;
    else if (following.current) element.scrollTop = element.scrollHeight;
    fromEnd.current = null;
  }, [log.data, log.isFetchingNextPage]);
  const showEarlier = () => {
    fromEnd.current = pane.current && pane.current.scrollHeight - pane.current.scrollTop;
    return log.fetchNextPage();
  };
  return (
    <div className="log">
      {!!log.data?.length && (
        <a className="icon-button" href={api.address("/runs/{id}/logs/text", request)} title="Download the whole log">
          <Download />
          <span className="visually-hidden">Download the whole log</span>
        </a>
      )}
      <Scroller
        label="Log"
        ref={pane}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          following.current = scrollHeight - scrollTop - clientHeight < 30;
        }}
      >
        <More query={{ ...log, fetchNextPage: showEarlier }}>Show earlier</More>
        <Loaded query={log}>
          {(chunks) =>
            chunks.length ? (
              passages(chunks, transcript).map((passage) => (
                <div
                  key={`${passage.seq} ${passage.at} ${passage.stream}`}
                  className={transcript ? (passage.stream === "stdout" ? "spoken" : "muted") : undefined}
                >
                  {passage.isFirst && (!seq || passage.attempt > 1) && (
                    <div className="log-source">
                      {[!seq && passage.path, passage.attempt > 1 && `attempt ${passage.attempt}`]
                        .filter(Boolean)
                        .join(" · ")}
                    </div>
                  )}
                  <pre className="text">{passage.text.replace(TERMINAL_CODES, "")}</pre>
                </div>
              ))
            ) : (
              <p className="muted">{live ? "Nothing has been written yet." : "Nothing was written."}</p>
            )
          }
        </Loaded>
      </Scroller>
    </div>
  );
}
