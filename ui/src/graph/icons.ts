import {
  Bot,
  Box,
  Code,
  Equal,
  FileCode,
  Flag,
  GitBranch,
  GitPullRequest,
  Globe,
  Hourglass,
  type LucideIcon,
  Merge,
  MessageSquare,
  OctagonX,
  Radio,
  Repeat,
  Split,
  SquareTerminal,
  Ticket,
  UserCheck,
  Workflow,
  Zap,
} from "lucide-react";
import type { Step } from "./definition";

const BY_KIND: Record<string, LucideIcon> = { trigger: Zap, forEach: Repeat, join: Merge, terminal: Flag };

const BY_BODY: [RegExp, LucideIcon][] = [
  [/^human\.|awaitApproval/, UserCheck],
  [/bashScript/, SquareTerminal],
  [/pythonScript/, FileCode],
  [/condition/, Split],
  [/^pipeline\.set/, Equal],
  [/^pipeline\.fail/, OctagonX],
  [/^http\./, Globe],
  [/sleep|wait/i, Hourglass],
  [/callPipeline/, Workflow],
  [/^event\./, Radio],
  [/agent|team|llm/i, Bot],
  [/ticket/i, Ticket],
  [/github|review/i, GitPullRequest],
  [/repo|git/i, GitBranch],
  [/messag|space/i, MessageSquare],
  [/code/i, Code],
];

export function iconOf(step: Pick<Step, "kind" | "bodyKey" | "repeat">): LucideIcon {
  const byBody = BY_BODY.find(([pattern]) => pattern.test(step.bodyKey ?? ""))?.[1];
  return BY_KIND[step.kind ?? ""] ?? byBody ?? (step.repeat ? Repeat : Box);
}
