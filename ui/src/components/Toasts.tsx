import { CircleAlert, CircleCheck, X } from "lucide-react";
import { useEffect, useState } from "react";

type Toast = { id: number; text: string; tone: "good" | "bad" };

let show = (_: Toast) => {};
let shown = 0;

export function toast(text: string, tone: Toast["tone"] = "good") {
  show({ id: shown++, text, tone });
}

export function Toasts() {
  const [toasts, setToasts] = useState<Toast[]>([]);
  useEffect(() => {
    show = (added) => {
      setToasts((others) => [...others.slice(-2), added]);
      const remove = () => setToasts((all) => all.filter((other) => other !== added));
      setTimeout(remove, added.tone === "bad" ? 15_000 : 4000);
    };
  }, []);
  return (
    <div className="toasts" aria-live="polite">
      {toasts.map((one) => (
        <div key={one.id} className="toast" data-tone={one.tone}>
          {one.tone === "bad" ? <CircleAlert /> : <CircleCheck />}
          <span className="grow text">{one.text}</span>
          <button
            type="button"
            className="icon-button"
            aria-label="Dismiss"
            onClick={() => setToasts(toasts.filter((other) => other !== one))}
          >
            <X />
          </button>
        </div>
      ))}
    </div>
  );
}
