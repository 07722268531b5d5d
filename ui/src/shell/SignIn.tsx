import { useMutation } from "@tanstack/react-query";
import { useEffect } from "react";
import { api, baseOf, PROOF_KEY, type Schemas, workspace } from "../api/client";
import { Button, TextField } from "../components/controls";
import { Loading, Refusal } from "../components/layout";
import mark from "./mark.svg";

export const isSignInAddress = () => location.pathname === "/sign-in";

async function signIn(body: Schemas["SignIn"]) {
  const session = await api.post("/api/session", { body });
  localStorage.setItem(PROOF_KEY, session.proof);
  const { items } = await api.get("/api/workspaces");
  // Whoever was sent to a run or an approval goes on to it.
  if (!isSignInAddress() && items.some(({ id }) => id === workspace)) location.reload();
  else location.replace(`${baseOf(session.workspace)}/`);
}

export function SignIn() {
  const { mutate, error, isPending, isSuccess, variables } = useMutation({ mutationFn: signIn });
  useEffect(() => {
    const spendLink = () => {
      const code = isSignInAddress() && location.hash.slice(1);
      if (!code) return;
      history.replaceState(null, "", location.pathname);
      mutate({ code });
    };
    spendLink();
    addEventListener("hashchange", spendLink);
    return () => removeEventListener("hashchange", spendLink);
  }, [mutate]);
  useEffect(() => {
    if (location.pathname !== "/") return;
    // Whoever is signed in to another workspace than the default is taken there.
    const goThere = (id?: string) => id && id !== workspace && location.replace(`${baseOf(id)}/`);
    api.get("/api/workspaces").then(
      ({ items }) => items.length === 1 && goThere(items[0]?.id),
      () => {},
    );
  }, []);
  if (variables?.code && !error) return <Loading />;
  return (
    <main className="sign-in">
      <title>Sign in · Stepwell</title>
      <header>
        <img src={mark} alt="" width={40} height={40} />
        <h1>Sign in to Stepwell</h1>
      </header>
      <form
        className="card padded stack"
        onSubmit={(event) => {
          event.preventDefault();
          mutate({ token: String(new FormData(event.currentTarget).get("token")) });
        }}
      >
        <TextField label="Token" name="token" type="password" autoComplete="current-password" placeholder="sw_…" />
        <Refusal error={error} />
        <Button type="submit" variant="primary" disabled={isPending || isSuccess}>
          Sign in
        </Button>
      </form>
      <header>
        <p className="muted small">
          Or run <code>stepwell ui</code> for a one-time link.
        </p>
      </header>
    </main>
  );
}
