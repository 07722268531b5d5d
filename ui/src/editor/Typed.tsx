import { type ComponentProps, useState } from "react";

type Props = Omit<ComponentProps<"textarea">, "value"> & {
  text: string;
  /** May throw, and the message is then shown beside what was typed. */
  commit: (text: string, typing: boolean) => void;
  /** Commits at each key, and not only when the field is left. */
  live?: boolean;
  /** Enter commits. */
  oneLine?: boolean;
};

/** A text field that keeps what is being typed until it can be committed. */
export function Typed({ text, commit, live, oneLine, ...rest }: Props) {
  const [typed, setTyped] = useState<string>();
  const [problem, setProblem] = useState<string>();
  const finish = () => {
    try {
      if (typed !== undefined && typed !== text) commit(typed, false);
      setTyped(undefined);
      setProblem(undefined);
    } catch (error) {
      setProblem((error as Error).message);
    }
  };
  return (
    <>
      <textarea
        rows={Math.min((typed ?? text).split("\n").length, 14)}
        spellCheck={false}
        autoCapitalize="off"
        aria-invalid={!!problem}
        value={typed ?? text}
        onChange={({ target: { value } }) => {
          setTyped(value);
          // Emptied, a setting is removed with its comment, which must not happen on the way to another value.
          if (live && value) commit(value, true);
        }}
        onBlur={finish}
        onKeyDown={(event) => {
          const isEnter = oneLine && event.key === "Enter";
          if (isEnter) event.preventDefault();
          if (isEnter || (event.key === "s" && (event.ctrlKey || event.metaKey))) finish();
        }}
        {...rest}
      />
      {problem && (
        <p role="alert" className="small urgent">
          {problem}
        </p>
      )}
    </>
  );
}
