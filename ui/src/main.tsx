import "./styles/base.css";
import "./styles/controls.css";
import "./styles/content.css";
import "./styles/text.css";
import "./shell/shell.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { ApiError, workspace } from "./api/client";
import { queryClient, useGet } from "./api/queries";
import { Loaded } from "./components/layout";
import { Toasts } from "./components/Toasts";
import { ConsentCallback, isConsentAddress } from "./pages/settings/ConsentCallback";
import { Routes } from "./Routes";
import { CommandLine, isCommandLineAddress } from "./shell/CommandLine";
import { NoRole } from "./shell/NoRole";
import { Shell } from "./shell/Shell";
import { SignIn } from "./shell/SignIn";
import { Caller } from "./shell/session";
import { isSignInAddress } from "./shell/signing";
import { applyTheme } from "./shell/theme";

function App() {
  const me = useGet("/me");
  if (me.error instanceof ApiError && me.error.status === 401) return <SignIn />;
  if (me.error instanceof ApiError && me.error.status === 403) return <NoRole error={me.error} />;
  return (
    <Loaded query={{ data: me.data, error: me.data ? null : me.error }}>
      {(caller) => (
        <Caller value={caller}>
          <Router base={location.pathname.startsWith("/w/") ? `/w/${workspace}` : ""}>
            <Shell>
              <Routes />
            </Shell>
          </Router>
        </Caller>
      )}
    </Loaded>
  );
}

applyTheme();
createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queryClient}>
    {isSignInAddress() ? (
      <SignIn />
    ) : isCommandLineAddress() ? (
      <CommandLine />
    ) : isConsentAddress() ? (
      <ConsentCallback />
    ) : (
      <App />
    )}
    <Toasts />
  </QueryClientProvider>,
);
