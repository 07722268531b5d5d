import {
  Ban,
  CircleCheck,
  CircleDashed,
  CircleDot,
  CircleMinus,
  CirclePause,
  CircleUser,
  CircleX,
  Clock,
  LoaderCircle,
  type LucideIcon,
  TriangleAlert,
} from "lucide-react";
import { capitalised } from "../format";
import { Segments } from "./controls";

export type Tone = "good" | "bad" | "busy" | "wait" | "plain";

/** Each has a shape as well as a colour. */
const LOOKS: Record<string, [Tone, LucideIcon]> = {
  completed: ["good", CircleCheck],
  started: ["good", CircleCheck],
  approved: ["good", CircleCheck],
  emitted: ["good", CircleCheck],
  failed: ["bad", CircleX],
  refused: ["bad", CircleX],
  faulty: ["bad", CircleX],
  warning: ["wait", TriangleAlert],
  rejected: ["bad", CircleX],
  unverified: ["bad", CircleX],
  running: ["busy", LoaderCircle],
  executing: ["busy", LoaderCircle],
  synthesizing: ["busy", LoaderCircle],
  suspended: ["wait", CirclePause],
  proposed: ["wait", CirclePause],
  missed: ["wait", Clock],
  starting: ["busy", LoaderCircle],
  queued: ["plain", Clock],
  open: ["plain", CircleDot],
  assigned: ["plain", CircleUser],
  cancelled: ["plain", Ban],
  skipped: ["plain", CircleMinus],
  filtered: ["plain", CircleMinus],
  duplicate: ["plain", CircleMinus],
  off: ["plain", CircleMinus],
};

const lookOf = (status: string) => LOOKS[status] ?? (["plain", CircleDashed] as const);

export const toneOf = (status: string): Tone => lookOf(status)[0];
export const isOpen = (status: string) => ["queued", "running", "suspended"].includes(status);

export function StatusIcon({ status }: { status: string }) {
  const [tone, Icon] = lookOf(status);
  return <Icon className="status-icon" data-tone={tone} role="img" aria-hidden={false} aria-label={status} />;
}

export function Status({ status, pill }: { status: string; pill?: boolean }) {
  const [tone, Icon] = lookOf(status);
  return (
    <span className={pill ? "pill" : "status"} data-tone={tone}>
      <Icon className="status-icon" data-tone={tone} />
      <span>{capitalised(status.replaceAll("_", " "))}</span>
    </span>
  );
}

type FilterProps = { statuses: string[]; value?: string; onChange: (status: string) => void };

export function StatusFilter({ statuses, value = "", onChange }: FilterProps) {
  const options = ["", ...statuses].map((name) => [name, capitalised(name || "all")] as const);
  return <Segments label="Status" options={options} value={value} onChange={onChange} />;
}

export const Tag = ({ tone = "plain", children }: { tone?: Tone; children: React.ReactNode }) => (
  <span className="pill tag" data-tone={tone}>
    {children}
  </span>
);
