import { ScrollText } from "lucide-react";
import { asText } from "../../api/json";
import { usePages } from "../../api/queries";
import { Empty, Loaded, More } from "../../components/layout";
import { Table } from "../../components/Table";
import { When } from "../../components/time";

import { capitalised } from "../../format";

export function Audit() {
  const audit = usePages("/audit");
  return (
    <>
      <Loaded query={audit}>
        {(entries) =>
          entries.length ? (
            <Table
              label="Audit log"
              rows={entries.map((entry, number) => ({ ...entry, number }))}
              keyOf={({ number }) => number}
              columns={[
                { name: "Who", cell: ({ actor }) => actor },
                {
                  name: "Did what",
                  look: "main",
                  cell: ({ action, subject, details }) => (
                    <>
                      <strong>{capitalised(action.replaceAll("_", " "))}</strong>
                      <div className="muted small text">
                        {[subject, ...Object.entries(details).map(([name, value]) => `${name} ${asText(value)}`)].join(
                          " · ",
                        )}
                      </div>
                    </>
                  ),
                },
                { name: "When", look: "end muted", cell: ({ at }) => <When at={at} /> },
              ]}
            />
          ) : (
            <Empty icon={ScrollText} title="Nothing has been changed yet">
              Each change to this workspace is listed here, with who made it.
            </Empty>
          )
        }
      </Loaded>
      <More query={audit} />
    </>
  );
}
