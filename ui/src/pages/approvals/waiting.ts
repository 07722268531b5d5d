import type { Schemas } from "../../api/client";
import { LIST, usePages } from "../../api/queries";
import { at } from "../../shell/address";

/** All that waits for a person. */
export function useWaiting() {
  const gates = usePages("/gates", { query: { limit: 100 } }, { every: LIST });
  const plans = usePages("/plans", { query: { awaitsApproval: true } }, { every: LIST });
  return { gates, plans, total: (gates.data?.length ?? 0) + (plans.data?.length ?? 0) };
}

export const gateAddress = (gate: Schemas["GateView"]) => at`/approvals/${gate.runId}/${gate.gateId}`;

/** The first line of some Markdown, without its heading's mark, bold or code quotes. */
export function headline(markdown: string): string {
  const [line = ""] = markdown.trimStart().slice(0, 240).split("\n");
  return line.replace(/^#+\s+/, "").replace(/(\*\*|`)(.+?)\1/g, "$2");
}
