import { Monitor, Moon, Sun } from "lucide-react";
import { useState } from "react";
import { IconButton } from "../components/controls";

const KEY = "stepwell.theme";
const THEMES = {
  system: { icon: Monitor, next: "light" },
  light: { icon: Sun, next: "dark" },
  dark: { icon: Moon, next: "system" },
} as const;

export function applyTheme(): keyof typeof THEMES {
  const stored = localStorage.getItem(KEY);
  const theme = stored === "light" || stored === "dark" ? stored : "system";
  document.documentElement.dataset.theme = theme;
  return theme;
}

export function ThemeButton() {
  const [theme, setTheme] = useState(applyTheme);
  const { icon, next } = THEMES[theme];
  const change = () => {
    localStorage.setItem(KEY, next);
    setTheme(applyTheme());
  };
  return <IconButton icon={icon} label={`Theme: ${theme}. Change to ${next}`} onClick={change} />;
}
