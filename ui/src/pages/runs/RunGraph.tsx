import type { Schemas } from "../../api/client";
import { costOf } from "../../cost";
import { duration } from "../../format";
import { type Definition, stepsOf } from "../../graph/definition";
import { LazyGraph } from "../../graph/LazyGraph";
import type { Link } from "../../graph/layout";
import type { Mark } from "../../graph/PipelineGraph";

type Node = Schemas["NodeView"];

function markOf(node: Node | undefined, body: string | null | undefined): Mark {
  if (!node) return { status: "pending" };
  if (node.status === "skipped" || !node.finishedAt || !body) return { status: node.status };
  const took = node.kept ? "kept" : duration(Date.parse(node.finishedAt) - Date.parse(node.startedAt));
  return { status: node.status, note: [took, costOf(node) || body.split(".").at(-1)].join(" · ") };
}

/** The scheduler has already judged the edges; a link was taken if its target ran and the source's route fits. */
function lookOf(link: Link, source: Node | undefined, target: Node | undefined) {
  if (source?.status === "skipped" || target?.status === "skipped") return "dead";
  if (!source?.finishedAt) return undefined;
  const outcome = source.status === "failed" ? "failed" : "succeeded";
  const fits = link.edges.some(
    (edge) =>
      (edge.route == null || source.routes.includes(String(edge.route))) && (edge.outcome ?? outcome) === outcome,
  );
  return !fits ? "dead" : target && "taken";
}

type Props = {
  run: Schemas["RunOutline"];
  definition: Definition;
  selected?: string;
  onSelect: (stepId: string | undefined) => void;
};

export function RunGraph({ run, definition, ...rest }: Props) {
  const nodes = new Map(run.nodes.map((node) => [node.stepId, node]));
  const marks = new Map(stepsOf(definition).map((step) => [step.id, markOf(nodes.get(step.id), step.bodyKey)]));
  return (
    <LazyGraph
      definition={definition}
      marks={marks}
      linkLook={(link) => lookOf(link, nodes.get(link.source), nodes.get(link.target))}
      {...rest}
    />
  );
}
