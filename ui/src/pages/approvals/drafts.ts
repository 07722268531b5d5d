/** What someone has typed towards a decision. It outlives the page, for that person and that question alone. */
import { useState } from "react";
import { PROOF_KEY, workspace } from "../../api/client";
import { useCaller } from "../../shell/session";

const PREFIX = "stepwell.draft ";
const KEPT_FOR = 30 * 24 * 3_600_000;

function stored<Draft>(key: string): { at: number; draft: Draft } | null {
  try {
    return JSON.parse(localStorage.getItem(key) ?? "null");
  } catch {
    return null;
  }
}

// Signing out removes the proof and loads the UI anew. A session that only ran out leaves the proof, and the drafts.
for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX))) {
  const isOld = Date.now() - (stored(key)?.at ?? 0) > KEPT_FOR;
  if (isOld || !localStorage.getItem(PROOF_KEY)) localStorage.removeItem(key);
}

export function useDraft<Draft extends object>(subject: string, blank: Draft) {
  const key = PREFIX + JSON.stringify([workspace, useCaller().name, subject]);
  const [draft, setDraft] = useState(() => ({ ...blank, ...stored<Draft>(key)?.draft }));
  const change = (changes: Partial<Draft>) => {
    const changed = { ...draft, ...changes };
    setDraft(changed);
    try {
      localStorage.setItem(key, JSON.stringify({ at: Date.now(), draft: changed }));
    } catch {
      // Too large to keep. An older one must not come back in its place.
      localStorage.removeItem(key);
    }
  };
  const forget = () => {
    setDraft(blank);
    localStorage.removeItem(key);
  };
  return { draft, change, forget };
}
