import { Clock } from "lucide-react";
import { Link } from "wouter";
import { LIST, useGet } from "../../api/queries";
import { LinkButton } from "../../components/controls";
import { Notice, Refusal } from "../../components/layout";
import { When } from "../../components/time";
import { count } from "../../format";
import { at } from "../../shell/address";

/** Overdue pipelines and failing triggers. */
export function Alerts({ templateId }: { templateId?: string }) {
  const { data, error } = useGet("/alerts", {}, { every: LIST });
  const isShown = (one: { templateId: string | null }) => !templateId || one.templateId === templateId;
  return (
    <>
      <Refusal error={error} />
      {data?.overdue.filter(isShown).map(({ templateId: id, expectSuccessEvery, lastSuccessAt, paused }) => (
        <Notice key={id} tone="bad" icon={Clock} action={<See href={at`/runs?templateId=${id}`} what="runs" />}>
          <Link href={at`/templates/${id}`}>{id}</Link> is overdue{paused && ", and paused"}. It expects a success every{" "}
          {expectSuccessEvery}, and{" "}
          {lastSuccessAt ? (
            <>
              the last was <When at={lastSuccessAt} />
            </>
          ) : (
            "has had none"
          )}
          .
        </Notice>
      ))}
      {data?.failingTriggers.filter(isShown).map(({ templateId: id, trigger, outcome, reason, ...failures }) => {
        const log = outcome === "unverified" ? "deliveries" : "firings";
        const href = `/triggers/${log}${id ? at`?templateId=${id}` : ""}`;
        return (
          <Notice key={`${id} ${trigger} ${outcome}`} tone="bad" action={<See href={href} what={log} />}>
            The {trigger} trigger
            {id && (
              <>
                {" "}
                of <Link href={at`/templates/${id}`}>{id}</Link>
              </>
            )}{" "}
            is failing: {count(failures.count)} {outcome}, the last <When at={failures.lastAt} />.
            <div className="small">{reason}</div>
          </Notice>
        );
      })}
    </>
  );
}

const See = ({ href, what }: { href: string; what: string }) => (
  <LinkButton small href={href}>
    See {what}
  </LinkButton>
);
