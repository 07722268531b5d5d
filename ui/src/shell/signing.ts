import { api, baseOf, PROOF_KEY, type Schemas } from "../api/client";

export const CALLBACK = "/sign-in/callback";
export const isSignInAddress = () => ["/sign-in", CALLBACK].includes(location.pathname);

/** Where a sign-in leads back to. It is the page's own address, so nothing in a link can choose another. */
const here = () => (isSignInAddress() ? "" : location.pathname + location.search + location.hash);

/** Outlives the page, since on a phone one leaves it to read a mail, or comes back from the provider in another tab. */
function kept<Value>(key: string, minutes: number) {
  return {
    get(): Value | undefined {
      const found = JSON.parse(localStorage.getItem(key) ?? "null");
      return found?.until > Date.now() ? found.value : undefined;
    },
    set: (value: Value) => localStorage.setItem(key, JSON.stringify({ value, until: Date.now() + minutes * 60_000 })),
    forget: () => localStorage.removeItem(key),
  };
}

export const askedCode = kept<{ email: string; attempt: string }>("stepwell.code", 10);
/** By `state`, since several tabs may be at the provider. */
const trips = kept<Record<string, { attempt: string; back: string }>>("stepwell.provider", 30);

export function enter(session: Schemas["SessionView"], back = here()) {
  localStorage.setItem(PROOF_KEY, session.proof);
  askedCode.forget();
  // After the origin, even a path that begins with two slashes stays on this site.
  if (back && back === here()) location.reload();
  else location.replace(location.origin + (back || `${baseOf(session.workspace)}/`));
}

export async function goToProvider(chooseAccount: boolean) {
  const { url, state, attempt, site } = await api.post("/api/sign-in/provider", { body: { chooseAccount } });
  // The provider sends people back to the public address, which cannot read what is kept under another.
  if (new URL(site).origin !== location.origin) return location.assign(site + (here() || "/sign-in"));
  trips.set({ ...trips.get(), [state]: { attempt, back: here() } });
  location.assign(url);
}

export async function comeBackFromProvider() {
  const query = new URLSearchParams(location.search);
  const state = query.get("state") ?? "";
  const { [state]: trip, ...others } = trips.get() ?? {};
  trips.set(others);
  try {
    if (!trip?.attempt) throw new Error("This sign-in was not begun in this browser, or is over. Sign in again.");
    const refusal = query.get("error_description") ?? query.get("error");
    if (refusal) throw new Error(`The provider did not sign you in: ${refusal}`);
    const body = { attempt: trip.attempt, state, code: query.get("code") ?? "" };
    enter(await api.post("/api/sign-in/provider/finish", { body }), trip.back);
  } catch (error) {
    // So that another try leads to the same place.
    history.replaceState(null, "", location.origin + (trip?.back || "/sign-in"));
    throw error;
  }
}

export async function signOut(next: string) {
  await api.delete("/api/session");
  localStorage.removeItem(PROOF_KEY);
  if (next === here()) location.reload();
  else location.assign(location.origin + next);
}
