import { useState } from "react";
import { type Measure, spelt, type Total } from "./totals";

type Props = { measure: Measure; whole: Total; days: [day: string, total: Total][] };

const dayNames = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
const nameOf = (day = "") => dayNames.format(new Date(day));

/** A figure, and a bar for each day. Pointing at a bar, or the arrow keys, show that day's figure. */
export function Chart({ measure, whole, days }: Props) {
  const [chosen, choose] = useState<number>();
  const top = Math.max(...days.map(([, total]) => measure.of(total) ?? 0));
  const [day, total = whole] = (chosen === undefined ? undefined : days[chosen]) ?? [];
  const last = days.length - 1;
  return (
    <section className="card chart" data-tone={measure.tone}>
      <h2>
        {measure.name}
        {day && ` on ${nameOf(day)}`}
      </h2>
      <p className="chart-figure figure">{spelt(measure, total)}</p>
      <div
        className="chart-bars"
        role="slider"
        tabIndex={0}
        aria-label={`${measure.name} by day`}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={chosen ?? last}
        aria-valuetext={`${day ? nameOf(day) : "All days"}: ${spelt(measure, total)}`}
        onPointerLeave={() => choose(undefined)}
        onBlur={() => choose(undefined)}
        onKeyDown={({ key }) => {
          const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
          if (step) choose(chosen === undefined ? last : Math.min(last, Math.max(0, chosen + step)));
        }}
      >
        {top > 0 && <span className="chart-top">{measure.spell(top)}</span>}
        {days.map(([day, total], index) => {
          const value = measure.of(total);
          return (
            <div key={day} className={index === chosen ? "chosen" : undefined} onPointerEnter={() => choose(index)}>
              {!!value && <span style={{ height: `${(100 * value) / top}%` }} />}
            </div>
          );
        })}
      </div>
      <div className="chart-days">
        <span>{nameOf(days[0]?.[0])}</span>
        <span>{nameOf(days[last]?.[0])}</span>
      </div>
    </section>
  );
}
