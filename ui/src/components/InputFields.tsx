import { asText, parseJson, toJson } from "../api/json";
import type { PipelineInput } from "../graph/definition";
import { Field, Switch } from "./controls";

/** What has been typed, by key. A field that is not here has not been touched. */
export type Typed = Map<string, string>;

const textOf = (input: PipelineInput, value: unknown) =>
  value == null ? "" : input.type === "json" ? toJson(value, 2) : asText(value);

const folded = (text: string) => text.trim().toLowerCase();

/** A default may be spelt in any way that the server takes, and the control must show what the server will use. */
function defaultOf(input: PipelineInput): string {
  const text = textOf(input, input.default);
  if (input.type === "boolean") return String(["true", "yes", "on", "1"].includes(folded(text)));
  const options = input.options?.map((option) => asText(option)) ?? [];
  return options.includes(text) ? text : (options.find((option) => folded(option) === folded(text)) ?? text);
}

export function typedFrom(inputs: PipelineInput[], values: Record<string, unknown>): Typed {
  const given = inputs.filter((input) => Object.hasOwn(values, input.key));
  return new Map(given.map((input) => [input.key, textOf(input, values[input.key])]));
}

/** Numbers stay as typed: the server reads them by their declared type, and so no digit is lost. */
export function valuesOf(inputs: PipelineInput[], typed: Typed): Record<string, unknown> {
  const values = inputs.flatMap((input): [string, unknown][] => {
    const text = typed.get(input.key);
    if (text === undefined) return input.type === "boolean" && input.default == null ? [[input.key, false]] : [];
    if (input.type !== "json") return [[input.key, text]];
    try {
      return text.trim() ? [[input.key, parseJson(text)]] : [];
    } catch (error) {
      throw new Error(`“${input.label ?? input.key}” must be JSON: ${(error as Error).message}`);
    }
  });
  return Object.fromEntries(values);
}

type Props = { inputs: PipelineInput[]; typed: Typed; onChange: (typed: Typed) => void };

/** The form for a pipeline's inputs, or for a gate's. */
export function InputFields({ inputs, typed, onChange }: Props) {
  return inputs.map((input) => {
    const value = typed.get(input.key) ?? defaultOf(input);
    const set = (text: string) => onChange(new Map(typed).set(input.key, text));
    const optional = !input.required && input.default == null && input.type !== "boolean";
    return (
      <Field key={input.key} label={input.label ?? input.key} help={input.help} optional={optional}>
        {(control) => {
          const props = {
            ...control,
            value,
            required: input.required,
            onChange: (event: { target: { value: string } }) => set(event.target.value),
          };
          switch (input.type) {
            case "boolean":
              return <Switch {...control} on={value === "true"} onChange={(on) => set(String(on))} />;
            case "multiline":
              return <textarea rows={4} {...props} />;
            case "json":
              return <textarea rows={4} className="mono" spellCheck={false} placeholder="JSON" {...props} />;
            case "select":
              return (
                <select {...props}>
                  {input.default == null && <option value="">Choose…</option>}
                  {input.options?.map((option) => (
                    <option key={toJson(option)} value={asText(option)}>
                      {asText(option)}
                    </option>
                  ))}
                </select>
              );
            default:
              return (
                <input autoComplete="off" placeholder={input.type === "repo" ? "owner/name" : undefined} {...props} />
              );
          }
        }}
      </Field>
    );
  });
}
