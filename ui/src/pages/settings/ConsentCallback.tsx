import { useQuery } from "@tanstack/react-query";
import { ApiError, baseOf, type Schemas, send } from "../../api/client";
import { CopyButton, Field } from "../../components/controls";
import { Refusal } from "../../components/layout";
import { Entrance } from "../../shell/Entrance";

export const isConsentAddress = () => location.pathname === "/connections/callback";

const address = location.href;
const workspace = /^([a-z0-9_-]+)\./.exec(new URLSearchParams(location.search).get("state") ?? "")?.[1] ?? "default";

/** Where a service sends the browser after its consent page. Only whoever began can finish, here or in a terminal. */
export function ConsentCallback() {
  const { data, error } = useQuery({
    queryKey: ["consent"],
    queryFn: async () => {
      const done = await send("post", `/api/workspaces/${workspace}/consents`, { body: { address } });
      history.replaceState(null, "", location.pathname);
      return done as Schemas["TestedConnection"];
    },
    // The code is good once, so it is never sent again.
    retry: false,
    enabled: ({ state }) => state.status === "pending",
  });
  const back = <a href={`${baseOf(workspace)}/settings/connections`}>Go to the connections</a>;
  if (error instanceof ApiError && [401, 403].includes(error.status)) {
    return (
      <Entrance title="One more step">
        <div className="stack">
          <p>This browser is not signed in to Stepwell as whoever began this connection.</p>
          <Field
            label="This page's address"
            help="If you ran stepwell connections add, paste it there. Give it to nobody else: it opens your account."
          >
            {(control) => (
              <div className="row">
                <input {...control} className="mono grow" readOnly value={address} />
                <CopyButton text={() => address} />
              </div>
            )}
          </Field>
        </div>
      </Entrance>
    );
  }
  return (
    <Entrance title={data ? `${data.connection.name} is connected` : error ? "Not connected" : "Connecting…"}>
      <div className="stack">
        <Refusal error={error} />
        {data && <p className={data.test.passed === false ? "urgent" : "muted"}>{data.test.message}</p>}
        {(data || error) && back}
      </div>
    </Entrance>
  );
}
