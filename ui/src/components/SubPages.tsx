import { Link, useLocation } from "wouter";

/** Tabs that are pages of their own. */
export function SubPages({ label, pages, search = "" }: { label: string; pages: string[][]; search?: string }) {
  const [path] = useLocation();
  return (
    <nav className="tabs" aria-label={label}>
      {pages.map(([name, href]) => (
        <Link key={href} href={`${href}${search}`} aria-current={href === path ? "page" : undefined}>
          {name}
        </Link>
      ))}
    </nav>
  );
}
