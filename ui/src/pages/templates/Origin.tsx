import { GitBranch } from "lucide-react";
import type { Schemas } from "../../api/client";
import { Notice } from "../../components/layout";

/** It keeps the `-dirty` of files that were not as committed. */
export const shortCommit = (commit: string) => commit.replace(/^([0-9a-f]{12})[0-9a-f]+/, "$1");

export function Origin({ template: { origin, published } }: { template: Schemas["TemplateDetail"] }) {
  if (!origin) return null;
  const differs = published && published.version !== origin.version;
  return (
    <Notice tone={differs ? "wait" : "plain"} icon={GitBranch}>
      From <code>{origin.source}</code>, file <code>{origin.path}</code>
      {origin.commit && (
        <>
          , commit <code title={origin.commit}>{shortCommit(origin.commit)}</code>
        </>
      )}
      .{" "}
      {differs
        ? `Version ${published.version}, by ${published.createdBy}, did not come from there, and its next publish replaces it.`
        : "Its next publish replaces any change that is made here."}
    </Notice>
  );
}
