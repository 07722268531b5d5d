/** An Activepieces flow's tree, as steps and edges that can be drawn. */
import type { After, Definition, Step } from "../graph/definition";
import { type Data, dataOf, isData, listOf } from "./yamlText";

/** A place that takes a step, in the words of ADD_ACTION. */
export type Place = { label: string; parent: string; where: string; branchIndex?: number };
export type Tree = { version: Data; definition: Definition; steps: Map<string, Data> };

export const PIECE_PREFIX = "@activepieces/piece-";

export const branchesOf = (step: Data) => listOf(dataOf(step.settings).branches).map(dataOf);
const nameOf = (step: Data) => String(step.displayName || step.name);

export function withoutSubtrees(step: Data): Data {
  const { nextAction: _, firstLoopAction: __, children: ___, continueOnFailureBranches: ____, ...own } = step;
  return own;
}

function goesOnAfterFailure(step: Data): boolean {
  return dataOf(dataOf(dataOf(step.settings).errorHandlingOptions).continueOnFailure).value === true;
}

/** Its subtrees, each with the place where it begins. */
export function subtreesOf(step: Data): (Place & { route: string; first: unknown })[] {
  const [parent, name] = [String(step.name), nameOf(step)];
  const inside = (route: string, where: string, first: unknown, branchIndex?: number) => ({
    label: `in ${name}: ${route}`,
    ...{ parent, where, branchIndex, route, first },
  });
  if (step.type === "LOOP_ON_ITEMS") return [inside("each item", "INSIDE_LOOP", step.firstLoopAction)];
  if (step.type === "ROUTER") {
    const children = listOf(step.children);
    return branchesOf(step).map(({ branchName }, at) => inside(`${branchName}`, "INSIDE_BRANCH", children[at], at));
  }
  const { onSuccess, onFailure } = dataOf(step.continueOnFailureBranches);
  if (!onSuccess && !onFailure && !goesOnAfterFailure(step)) return [];
  return [
    inside("on success", "INSIDE_ON_SUCCESS_BRANCH", onSuccess),
    inside("on failure", "INSIDE_ON_FAILURE_BRANCH", onFailure),
  ];
}

export const placeAfter = (step: Data): Place => ({
  label: `after ${nameOf(step)}`,
  parent: String(step.name),
  where: "AFTER",
});

function captionOf(step: Data): string | undefined {
  const { pieceName, actionName, triggerName } = dataOf(step.settings);
  const piece = pieceName && `${String(pieceName).replace(PIECE_PREFIX, "")}.${actionName ?? triggerName ?? ""}`;
  const kind = { CODE: "code", ROUTER: "condition" }[String(step.type)];
  return [step.skip === true && "skipped", piece || kind].filter(Boolean).join(" · ") || undefined;
}

export function treeOf(file: unknown): Tree {
  const version = dataOf(listOf(dataOf(file).flows)[0] ?? dataOf(file).template);
  const steps = new Map<string, Data>();
  /** Adds a chain to `list`, and gives the edges that leave it. */
  const draw = (first: unknown, into: After[], list: Step[]): After[] => {
    let after = into;
    for (let step = first; isData(step); step = step.nextAction) {
      const id = String(step.name);
      if (steps.has(id)) continue;
      steps.set(id, step);
      const kind = step === version.trigger ? "trigger" : step.type === "LOOP_ON_ITEMS" ? "forEach" : undefined;
      const nested: Step[] = [];
      list.push({ id, kind, after, label: nameOf(step), bodyKey: captionOf(step), steps: nested });
      const subtrees = subtreesOf(step);
      if (kind === "forEach") draw(step.firstLoopAction, [], nested);
      after =
        kind || !subtrees.length
          ? [{ step: id }]
          : subtrees.flatMap(({ route, first }) => draw(first, [{ step: id, route }], list));
    }
    return after;
  };
  const definition: Definition = { steps: [] };
  draw(version.trigger, [], definition.steps);
  return { version, definition, steps };
}
