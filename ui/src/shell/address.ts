import { useSearchParams } from "wouter";

type Changes = Record<string, string | number | undefined>;

/** The address's query, and a way to change some of it. Going back leaves the page, whatever was changed. */
export function useQueryString(): [Partial<Record<string, string>>, (changes: Changes) => void] {
  const [params, setParams] = useSearchParams();
  const change = (changes: Changes) => {
    const all = Object.entries({ ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
    setParams(
      all.filter(([, value]) => value).map(([name, value]): [string, string] => [name, String(value)]),
      { replace: true },
    );
  };
  return [Object.fromEntries(params), change];
}

/** A template tag that keeps each value one segment: at`/runs/${id}`. */
export function at(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values.map((value) => encodeURIComponent(value)));
}
