import { Bot } from "lucide-react";
import { api } from "../../api/client";
import { isCollection, parseJson, toJson } from "../../api/json";
import { usePages } from "../../api/queries";
import { TextArea, TextField } from "../../components/controls";
import { FormDialog } from "../../components/Dialog";
import { When } from "../../components/time";
import { useMay } from "../../shell/session";
import { Records, refuseIfTaken } from "./Records";

const IN_THE_FORM = ["model", "instructions", "apiKeySecret", "baseUrl"];

function otherSettings(agent: object = {}): string {
  const isOther = (name: string) => !["id", "updatedAt", ...IN_THE_FORM].includes(name);
  const others = Object.entries(agent).filter(([name, value]) => isOther(name) && value !== null);
  return others.length ? toJson(Object.fromEntries(others), 2) : "";
}

export function Agents() {
  const agents = usePages("/agents");
  return (
    <Records
      noun="agent"
      plural="agents"
      icon={Bot}
      about="An agent is a model with instructions, or a coding agent's command. Steps name it by its id."
      query={agents}
      nameOf={({ id }) => id}
      mayChange={useMay("edit")}
      editable
      columns={[
        {
          name: "Agent",
          look: "main",
          cell: ({ id, description, instructions }) => (
            <>
              <strong>{id}</strong>
              <div className="muted small">{description ?? instructions}</div>
            </>
          ),
        },
        {
          name: "Runs on",
          look: "extra muted",
          cell: ({ model, command }) => model ?? command?.[0] ?? "The default model",
        },
        { name: "Changed", look: "extra end muted", cell: ({ updatedAt }) => <When at={updatedAt} /> },
      ]}
      removal={{
        verb: "Delete",
        warning: "Steps that name it will fail.",
        remove: ({ id }) => api.delete("/agents/{id}", { path: { id } }),
      }}
      form={(agent, close) => (
        <FormDialog
          title={agent ? `Change ${agent.id}` : "New agent"}
          verb="Save"
          wide
          onClose={close}
          submit={async (text) => {
            if (!agent) refuseIfTaken(text("id"), "id", agents.data);
            const others = parseJson(text("others").trim() || "{}");
            if (!isCollection(others)) throw new Error("The other settings must be a JSON object.");
            const named = Object.fromEntries(IN_THE_FORM.filter(text).map((name) => [name, text(name)]));
            return api.put("/agents/{id}", { path: { id: text("id") }, body: { ...others, ...named } });
          }}
        >
          <div className="pair">
            <TextField label="Id" name="id" defaultValue={agent?.id} readOnly={!!agent} />
            <TextField
              label="Model"
              name="model"
              optional
              placeholder="provider:name"
              defaultValue={agent?.model ?? ""}
            />
          </div>
          <TextArea label="Instructions" name="instructions" optional defaultValue={agent?.instructions ?? ""} />
          <div className="pair">
            <TextField
              label="Secret that holds the API key"
              name="apiKeySecret"
              optional
              defaultValue={agent?.apiKeySecret ?? ""}
            />
            <TextField label="Base URL" name="baseUrl" optional defaultValue={agent?.baseUrl ?? ""} />
          </div>
          <TextArea
            label="Other settings"
            name="others"
            optional
            className="mono"
            help="As JSON: price, tools, command, mcpServers and the rest."
            defaultValue={otherSettings(agent)}
          />
        </FormDialog>
      )}
    />
  );
}
