import { useState } from "react";
import { ApiError, api } from "../api/client";
import { useGet } from "../api/queries";
import { TextField } from "../components/controls";
import { Loaded, Notice } from "../components/layout";
import { Entrance } from "./Entrance";
import { OneField, SignIn } from "./SignIn";

export const isCommandLineAddress = () => location.pathname === "/sign-in/cli";

/** The code is typed, and never in the address, so that one tap on a stranger's link cannot let them in. */
export function CommandLine() {
  const person = useGet("/api/sign-in/person");
  const [isDone, setDone] = useState(false);
  if (person.error instanceof ApiError && person.error.status === 401) return <SignIn />;
  const confirm = (code: string) => api.post("/api/logins/confirm", { body: { code } }).then(() => setDone(true));
  return (
    <Entrance title="Sign in the command line">
      <Loaded query={person}>
        {({ email }) =>
          isDone ? (
            <Notice tone="good">The command line is signed in as {email}. You can close this page.</Notice>
          ) : (
            <div className="card padded stack">
              <Notice tone="wait">
                Whoever has this code will act as {email}. Type it only if you ran <code>stepwell login</code> yourself.
              </Notice>
              <OneField verb="Confirm" primary submit={confirm}>
                <TextField
                  label="Code from the terminal"
                  name="text"
                  autoCapitalize="characters"
                  placeholder="XXXX-XXXX"
                />
              </OneField>
            </div>
          )
        }
      </Loaded>
    </Entrance>
  );
}
