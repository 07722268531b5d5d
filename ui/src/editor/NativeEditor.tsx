import { Plus, Settings2, Trash2, X } from "lucide-react";
import { useDeferredValue, useMemo, useRef, useState } from "react";
import { isNode } from "yaml";
import type { Schemas } from "../api/client";
import { Button, IconButton } from "../components/controls";
import { capitalised } from "../format";
import { iconOf } from "../graph/icons";
import { Notes, notesOf } from "./Notes";
import { nativeEdits } from "./nativeEdits";
import { listAround, outlineOf } from "./outline";
import { type Offer, Palette } from "./Palette";
import { PipelineSettings, StepSettings } from "./StepSettings";
import { type Fault, useShown } from "./source";
import type { Spot } from "./stepEdits";
import { type Bench, WHOLE, Workbench } from "./Workbench";
import { type Data, dataOf, read, valueAt } from "./yamlText";

const KINDS: [name: string, summary: string, stem: string, fields: Data][] = [
  ["For each", "Runs nested steps once for each item.", "each", { kind: "forEach", steps: [] }],
  ["Repeat", "Runs nested steps in rounds, until a condition holds.", "rounds", { repeat: { max: 3 }, steps: [] }],
  ["Join", "Waits for all branches; runs if any was taken.", "join", { kind: "join" }],
  ["Terminal", "Marks a good ending.", "done", { kind: "terminal" }],
  ["Trigger", "Marks where an event starts the run.", "start", { kind: "trigger" }],
];
const COMMON =
  /^(pipeline\.(bashScript|pythonScript|condition|set)|human\.gate|http\.request|conversation\.promptAgent)$/;
const BEGINNINGS: Record<string, Data> = {
  "pipeline.pythonScript": { with: { script: "def main():\n    return None\n" } },
};
const COMPILED_ONLY = /^(pipeline\.trigger|activepieces\.(?!code$|piece$).*)$/;

function offersOf({ bodies }: Schemas["Catalogue"], spot: Spot, add: (stem: string, fields: Data) => void): Offer[] {
  const ofBodies = bodies.flatMap(({ key, summary, builtIn, picksRoutes, defaultRoute }): Offer[] => {
    const family = capitalised(key.split(".")[0] ?? "");
    const group = !builtIn ? "Your own" : COMMON.test(key) ? "Common" : family;
    const fields = { ...(picksRoutes && !defaultRoute && { kind: "router" }), bodyKey: key, ...BEGINNINGS[key] };
    const pick = () => add(/\w+$/.exec(key)?.[0] ?? "step", fields);
    return COMPILED_ONLY.test(key) ? [] : [{ group, name: key, summary, icon: iconOf({ bodyKey: key }), pick }];
  });
  const mayStartOrEnd = spot.list.join() === "steps" && !spot.before;
  const ofKinds = KINDS.filter(([name]) => mayStartOrEnd || !/Terminal|Trigger/.test(name)).map(
    ([name, summary, stem, fields]) => ({
      group: "Structure",
      name,
      summary,
      icon: iconOf(fields),
      pick: () => add(stem, fields),
    }),
  );
  const rank = ({ group }: Offer) => -["Your own", "Structure", "Common"].indexOf(group);
  return [...ofBodies, ...ofKinds].toSorted((one, other) => rank(one) - rank(other));
}

/** The last text that could be read, and what is wrong with a newer one. */
function useReading(text: string) {
  const reading = useMemo(() => {
    try {
      const parsed = read(text);
      return { ...parsed, outline: outlineOf(parsed.data) };
    } catch {
      return undefined;
    }
  }, [text]);
  const last = useRef(reading);
  if (reading) last.current = reading;
  return { outline: outlineOf({}), ...last.current, isReadable: !!reading };
}

const LARGE = 20_000;

export function NativeEditor(bench: Bench) {
  const { draft, catalogue } = bench;
  const deferred = useDeferredValue(draft.text);
  const { document, data, outline, isReadable } = useReading(draft.text.length > LARGE ? deferred : draft.text);
  const [selected, select] = useState<string>();
  const [spot, offerAt] = useState<Spot>();

  const edits = nativeEdits(draft.source, catalogue, select);
  const step = outline.steps.get(selected ?? "");
  const node = step && document?.getIn(step.location, true);
  const offset = isNode(node) ? node.range?.[0] : undefined;
  useShown(draft.source, step?.id, offset);
  const shared = { catalogue, edits, offerAt };

  const stepOf = ({ location }: Fault) => {
    const isList = (depth: number) => /^(steps|finally)$/.test(`${location[depth]}`) && depth + 1 < location.length;
    let depth = 0;
    while (isList(depth)) depth += 2;
    const id = depth && valueAt(data, [...location.slice(0, depth), "id"]);
    return typeof id === "string" ? id : undefined;
  };
  const spotAfter = (id: string, before?: string): Spot => {
    const found = outline.steps.get(id);
    return { list: found ? listAround(found) : ["steps"], after: id, before };
  };
  const panel = step && {
    title: String(step.data.bodyKey ?? step.data.kind ?? "Step"),
    actions: <IconButton icon={Trash2} label={`Delete ${step.id}`} onClick={() => edits.remove(step.id)} />,
    content: <StepSettings step={step} outline={outline} {...shared} />,
  };

  return (
    <>
      <Workbench
        {...bench}
        stepOf={stepOf}
        stale={isReadable ? undefined : "The source cannot be read just now. The canvas follows again once it can."}
        panel={
          selected === WHOLE ? { title: "Pipeline", content: <PipelineSettings data={data} {...shared} /> } : panel
        }
        graph={{
          definition: outline.definition,
          selected,
          onSelect: select,
          onSelectLink: (link) => select(link.target),
          onConnect: edits.connect,
          linkLook: (link) => (link.target === selected ? "selected" : undefined),
          stepExtras: ({ id }) => (
            <span className="step-tools nopan">
              <IconButton icon={Plus} label={`Add a step after ${id}`} onClick={() => offerAt(spotAfter(id))} />
            </span>
          ),
          linkExtras: ({ source, target }) =>
            target === step?.id && (
              <div className="link-tools">
                <IconButton icon={Plus} label="Insert a step here" onClick={() => offerAt(spotAfter(source, target))} />
                <IconButton
                  icon={X}
                  label="Remove this link"
                  onClick={() =>
                    edits.setEdges(
                      target,
                      step.edges.filter((edge) => edge.step !== source),
                    )
                  }
                />
              </div>
            ),
          children: (
            <Notes notes={notesOf(dataOf(data).notes)} edits={edits.notes}>
              <Button
                small
                icon={Plus}
                variant={outline.steps.size ? undefined : "primary"}
                onClick={() => offerAt({ list: ["steps"] })}
              >
                Add step
              </Button>
              <Button small icon={Settings2} onClick={() => select(WHOLE)}>
                Pipeline
              </Button>
            </Notes>
          ),
        }}
      />
      {spot && (
        <Palette
          title={spot.after ? `Add a step after ${spot.after}` : "Add a step"}
          offers={offersOf(catalogue, spot, (stem, fields) => edits.add(spot, stem, fields))}
          onClose={() => offerAt(undefined)}
        />
      )}
    </>
  );
}
