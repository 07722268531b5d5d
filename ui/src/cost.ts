import { counted, dollars } from "./format";

type Spent = { costUsd: number | null; tokens: number };

export const hasCost = ({ costUsd, tokens }: Spent) => costUsd !== 0 || tokens > 0;

/** Nothing where nothing was spent. A price that is not known is never shown as zero. */
export function costOf(spent: Spent): string {
  return !hasCost(spent) ? "" : spent.costUsd === null ? "unknown" : dollars(spent.costUsd);
}

export function costAndTokens(spent: Spent): string {
  return [costOf(spent), spent.tokens && counted(spent.tokens, "token")].filter(Boolean).join(" · ");
}
