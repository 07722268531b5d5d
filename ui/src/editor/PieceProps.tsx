/** The props of a piece's step, as the piece declares them, with the options that its service gives. */
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ListTree } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useParams } from "wouter";
import { api, type Schemas } from "../api/client";
import { toJson } from "../api/json";
import { Button } from "../components/controls";
import { Fold, Refusal } from "../components/layout";
import { useMay } from "../shell/session";
import { type Change, type Schema, SchemaFields } from "./SchemaFields";
import { type Data, dataOf, type Location, listOf } from "./yamlText";

type Prop = Schemas["PieceProp"];
type Question = Omit<Schemas["PropQuestion"], "prop">;
type Named = { piece: unknown; version: unknown; action?: unknown; trigger?: unknown; connection: unknown };
type Place = { value: unknown; at: Location; onChange: Change };

const TYPES: Record<string, string> = {
  SHORT_TEXT: "string",
  LONG_TEXT: "string",
  SECRET_TEXT: "string",
  DATE_TIME: "string",
  FILE: "string",
  CHECKBOX: "boolean",
  OBJECT: "object",
  DYNAMIC: "object",
  ARRAY: "array",
  MULTI_SELECT_DROPDOWN: "array",
  STATIC_MULTI_SELECT_DROPDOWN: "array",
};

// Each answer runs the piece's code, so it is not asked for again whenever something else on the page changes.
const ONCE = { staleTime: "static", retry: false } as const;

// What a service gives is data, and in a step this would make a template of it.
const TEMPLATE = /\{[{%#]/;

const textOf = (value: unknown) => (typeof value === "string" && value && !value.includes("{{") ? value : undefined);

function Choices({ prop, options, value, at, onChange }: Place & { prop: Prop; options: Schemas["PropOption"][] }) {
  const isSeveral = prop.type.includes("MULTI");
  const chosen = isSeveral ? -1 : options.findIndex((option) => toJson(option.value) === toJson(value ?? null));
  const choose = (picked: unknown) => onChange(at, isSeveral ? [...listOf(value), picked] : picked);
  return (
    <select
      aria-label={`Choose ${prop.label}`}
      value={chosen}
      onChange={({ target }) => choose(options[Number(target.value)]?.value)}
    >
      <option value={-1} disabled>
        {isSeveral ? "Add…" : "Choose…"}
      </option>
      {options.map(({ label, value, masked }, index) => (
        <option key={index} value={index} disabled={masked || TEMPLATE.test(toJson(value))}>
          {label}
        </option>
      ))}
    </select>
  );
}

function PropField({
  prop,
  question,
  holder,
  outer = [],
  at,
  onChange,
}: Omit<Place, "value"> & FieldsOf & { prop: Prop }) {
  const { name } = prop;
  const { props = {}, ...asked } = question;
  const refreshers = [...outer, ...prop.refreshers];
  const { data, error, isFetching, refetch } = useQuery({
    queryKey: ["piece options", asked, name, refreshers.map((other) => toJson(props[other] ?? null))],
    queryFn: ({ signal }) => api.post("/pieces/options", { body: { ...question, prop: name }, signal }),
    enabled: prop.resolved,
    placeholderData: keepPreviousData,
    ...ONCE,
  });
  const value = dataOf(holder)[name];
  const description = prop.description.toLowerCase() === name.toLowerCase() ? undefined : prop.description;
  const field: Schema = { type: TYPES[prop.type], description, default: prop.default };
  const schema = { properties: { [name]: field }, required: prop.required ? [name] : [] };
  const options =
    data?.options ?? prop.options.map((value, index) => ({ value, label: prop.labels[index] ?? "", masked: false }));
  const remark = isFetching ? "Asking the service…" : data?.more ? "There are more than these." : data?.placeholder;
  const inside = { ...question, inside: [...(question.inside ?? []), name] };
  return (
    <>
      {data?.props.length ? (
        <Fold name={prop.label} open>
          <PropFields
            props={data.props}
            question={inside}
            outer={refreshers}
            holder={value}
            at={[...at, name]}
            onChange={onChange}
          />
        </Fold>
      ) : (
        <SchemaFields schema={schema} value={holder} only={[name]} at={at} onChange={onChange} />
      )}
      {options.length > 0 && (
        <Choices prop={prop} options={options} value={value} at={[...at, name]} onChange={onChange} />
      )}
      {remark && <p className="muted small">{remark}</p>}
      <Refusal error={error} />
      {error && (
        <Button small onClick={() => refetch()}>
          Ask again for {prop.label}
        </Button>
      )}
    </>
  );
}

/** `outer` has the refreshers of the dynamic props around it. */
type FieldsOf = { question: Question; holder: unknown; outer?: string[] };

function PropFields({ props, ...shared }: Omit<Place, "value"> & FieldsOf & { props: Prop[] }) {
  // One that the piece does not declare is shown too, so that a misspelt one can be cleared.
  const others = Object.keys(dataOf(shared.holder)).filter((key) => !props.some(({ name }) => name === key));
  return (
    <>
      {props.map((prop) => (
        <PropField key={prop.name} prop={prop} {...shared} />
      ))}
      <SchemaFields value={shared.holder} only={others} at={shared.at} onChange={shared.onChange} />
    </>
  );
}

/** `children` stand in until the piece is loaded, which takes a click: a half-typed name must install nothing. */
export function PieceProps({ named, value, at, onChange, children }: Place & { named: Named; children: ReactNode }) {
  const body = { piece: textOf(named.piece) ?? "", version: textOf(named.version), templateId: useParams().id };
  const [wanted, want] = useState("");
  const { data, error, isFetching, refetch } = useQuery({
    queryKey: ["piece", body],
    queryFn: () => api.post("/pieces/describe", { body }),
    enabled: wanted === toJson(body),
    ...ONCE,
  });
  const mayEdit = useMay("edit");
  const kind = "trigger" in named ? "trigger" : "action";
  const members = data?.[`${kind}s`] ?? [];
  const member = members.find(({ name }) => name === named[kind]);
  if (member && typeof value !== "string") {
    const props: Data = dataOf(value);
    const question = { ...body, [kind]: member.name, connection: textOf(named.connection), props };
    return <PropFields props={member.props} question={question} holder={value} at={at} onChange={onChange} />;
  }
  return (
    <>
      {children}
      <Refusal error={error} />
      {data && !member && (
        <p className="muted small">
          Its {kind}s are {members.map(({ name }) => name).join(", ")}.
        </p>
      )}
      {!data && mayEdit && body.piece && body.version && (
        <Button small icon={ListTree} disabled={isFetching} onClick={() => (error ? refetch() : want(toJson(body)))}>
          {isFetching ? "Loading the piece…" : "Load the piece's fields"}
        </Button>
      )}
    </>
  );
}

/** The settings of an `activepieces.piece` step. */
export function PieceSettings(form: Place & { schema: Schema; live: boolean }) {
  const { piece, version, action, connection, props } = dataOf(form.value);
  const names = new Set([...Object.keys(form.schema.properties ?? {}), ...Object.keys(dataOf(form.value))]);
  return (
    <>
      <SchemaFields {...form} only={[...names].filter((name) => name !== "props")} />
      <PieceProps
        named={{ piece, version, action, connection }}
        value={props}
        at={[...form.at, "props"]}
        onChange={form.onChange}
      >
        <SchemaFields {...form} only={["props"]} />
      </PieceProps>
    </>
  );
}
