import type { LucideIcon } from "lucide-react";
import { useState } from "react";
import { Dialog } from "../components/Dialog";

export type Offer = { group: string; name: string; summary: string; icon: LucideIcon; pick: () => void };

export function Palette({ title, offers, onClose }: { title: string; offers: Offer[]; onClose: () => void }) {
  const [search, setSearch] = useState("");
  const words = search.toLowerCase().split(/\s+/);
  const has = (text: string) => words.every((word) => text.toLowerCase().includes(word));
  const named = offers.filter(({ name }) => has(name));
  const found = named.length ? named : offers.filter(({ group, name, summary }) => has(`${group} ${name} ${summary}`));
  const pick = (offer: Offer | undefined) => {
    offer?.pick();
    if (offer) onClose();
  };
  return (
    <Dialog title={title} onClose={onClose} wide>
      <input
        type="search"
        aria-label="Search the steps"
        placeholder="Search. Enter adds the first"
        value={search}
        onChange={({ target }) => setSearch(target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter") return;
          event.preventDefault();
          pick(found[0]);
        }}
      />
      <div className="palette">
        {[...Map.groupBy(found, (offer) => offer.group)].map(([group, members]) => (
          <section key={group}>
            <h3 className="muted small">{group}</h3>
            {members.map((offer) => (
              <button key={offer.name} type="button" title={offer.summary} onClick={() => pick(offer)}>
                <span className="step-icon">
                  <offer.icon />
                </span>
                <span className="grow">
                  <span className="step-name clip">{offer.name}</span>
                  <span className="step-note clip">{offer.summary.replaceAll("`", "")}</span>
                </span>
              </button>
            ))}
          </section>
        ))}
        {!found.length && <p className="muted">No step matches.</p>}
      </div>
    </Dialog>
  );
}
