import { createContext, use } from "react";
import type { Schemas } from "../api/client";

export const Caller = createContext<Schemas["CallerView"]>({
  workspace: "",
  kind: "token",
  id: null,
  name: "",
  fullName: "",
  groups: [],
  expiresAt: null,
  role: "",
  permissions: [],
  confined: true,
});

export const useCaller = () => use(Caller);

/** Only decides what is offered. The server checks again. */
export function useMay(permission: "operate" | "decide" | "edit" | "administer" | "own"): boolean {
  return useCaller().permissions.includes(permission);
}
