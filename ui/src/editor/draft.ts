/** Saving, without ever replacing what somebody else has saved. */
import { useEffect, useRef, useState } from "react";
import { ApiError, api, type Schemas, workspace } from "../api/client";
import { plainLines, useSource } from "./source";

export type Stored = Schemas["VersionView"] & { source: string; revision: string };
type Unsaved = { base: Stored; text: string };

export async function latest(id: string): Promise<Stored> {
  const { definition: _, ...found } = await api.get("/templates/{id}/versions/{version}", {
    path: { id, version: "latest" },
  });
  return { ...found, source: plainLines(found.source) };
}

/** `base` is what the text was begun from. Unsaved text outlives a reload, and a visit to another page. */
export function useDraft(opened: Stored) {
  const { id } = opened;
  const key = `stepwell.unsaved ${workspace} ${id}`;
  const [unsaved] = useState((): Unsaved | null => JSON.parse(sessionStorage.getItem(key) ?? "null"));
  const [source, text] = useSource(unsaved?.text ?? opened.source);
  const [base, setBase] = useState(unsaved?.base ?? opened);
  const [theirs, setTheirs] = useState<Stored>();
  const isChanged = text !== base.source;
  const current = useRef(base);

  useEffect(() => {
    sessionStorage.removeItem(key);
    if (!isChanged) return;
    try {
      sessionStorage.setItem(key, JSON.stringify({ base, text }));
    } catch {
      // Too large to keep there. Closing the tab still asks first.
    }
    const ask = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", ask);
    return () => removeEventListener("beforeunload", ask);
  }, [key, isChanged, base, text]);

  function adopt(stored: Stored, newText?: string) {
    current.current = stored;
    setBase(stored);
    setTheirs(undefined);
    if (newText !== undefined) source.set(newText);
    return stored;
  }

  async function put(raw: string, revision: string) {
    const saved = await api.post("/templates", { query: { id, revision }, raw });
    return adopt({ ...saved, source: raw, revision: saved.revision ?? revision });
  }

  /** What is now stored; or nothing, if somebody else's change is in the way, which is then `theirs`. */
  async function save(): Promise<Stored | undefined> {
    await source.settled();
    const [mine, was] = [source.text, current.current];
    try {
      if (mine !== was.source) return await put(mine, was.revision);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
    }
    const now = await latest(id).catch((error) => {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    });
    if (!now) return put(mine, "new");
    if (now.source === mine) return adopt(now);
    if (now.source === was.source) return put(mine, now.revision);
    setTheirs(now);
  }

  async function reload() {
    const now = await latest(id);
    adopt(now, now.source);
  }

  return { id, source, text, base, isChanged, theirs, save, adopt, reload, putOff: () => setTheirs(undefined) };
}

export type Draft = ReturnType<typeof useDraft>;
