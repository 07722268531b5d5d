import type { ReactNode } from "react";

export type Column<Row> = {
  name: string;
  cell: (row: Row) => ReactNode;
  /** `main` takes the spare width, `end` is set to the right, and `extra` is left out on a phone. */
  look?: string;
  /** The name is for screen readers only. */
  unnamed?: boolean;
};

type TableProps<Row> = { label: string; rows: Row[]; keyOf: (row: Row) => string | number; columns: Column<Row>[] };

/** A link with the class `row-link` makes its whole row a link. */
export function Table<Row>({ label, rows, keyOf, columns }: TableProps<Row>) {
  return (
    <div className="card table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ name, look, unnamed }) => (
              <th key={name} scope="col" className={look}>
                <span className={unnamed ? "visually-hidden" : undefined}>{name}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ name, look, cell }) => (
                <td key={name} className={look}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
