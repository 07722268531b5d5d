import type { ReactNode } from "react";
import mark from "./mark.svg";

/** The frame of the pages that come before any workspace. */
export function Entrance({
  title,
  heading = title,
  children,
}: {
  title: string;
  heading?: string;
  children: ReactNode;
}) {
  return (
    <main className="sign-in">
      <title>{`${title} · Stepwell`}</title>
      <header>
        <img src={mark} alt="" width={40} height={40} />
        <h1>{heading}</h1>
      </header>
      {children}
    </main>
  );
}
