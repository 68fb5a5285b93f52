import { useState } from "preact/hooks";

import { outOfDateSince } from "../api/connection";
import { forgetToken, useSession } from "../api/session";
import { href } from "../route";
import { useStore } from "../store";
import { Icon } from "../ui/icon";
import { applyTheme, savedTheme, themeAfter } from "./theme";

const SCREENS = [
  ["runs", "Runs"],
  ["inbox", "Inbox"],
  ["chat", "Chat"],
  ["usage", "Usage"],
  ["agents", "Agents"],
] as const;

function signOut(): void {
  forgetToken();
  // Loading the page again leaves nothing of what the token could read.
  location.reload();
}

/** `waiting` is how many calls wait that the caller can settle, in words. */
export function TopBar({ screen, waiting }: { screen: string; waiting: string }) {
  const { may } = useSession();
  const [theme, setTheme] = useState(savedTheme);
  const nextTheme = () => {
    applyTheme(themeAfter(theme));
    setTheme(themeAfter(theme));
  };
  const screens = SCREENS.filter(([name]) => may.read && (name !== "chat" || may.start));
  return (
    <header class="top-bar">
      <button type="button" class="skip" onClick={() => document.querySelector<HTMLElement>("main")?.focus()}>
        Skip to the content
      </button>
      <a class="brand" href={href(["runs"])}>
        <img src="./console.svg" alt="" /> Tenter
      </a>
      <nav aria-label="Screens">
        {screens.map(([name, title]) => (
          <a key={name} href={href([name])} aria-current={name === screen ? "page" : undefined}>
            <Icon name={name} />
            {title}
            {name === "inbox" && waiting && <span class="count">{waiting}</span>}
          </a>
        ))}
      </nav>
      <span class="grow" />
      {may.caller.authenticated && (
        <>
          <span class="muted clip" title={`May: ${may.caller.rights.join(", ")}`}>
            {may.caller.principal}
          </span>
          <button type="button" class="plain small" onClick={signOut}>
            Sign out
          </button>
        </>
      )}
      <button type="button" class="plain" aria-label={`Theme: ${theme}`} title={`Theme: ${theme}`} onClick={nextTheme}>
        <Icon name={theme} />
      </button>
    </header>
  );
}

export function OutOfDate() {
  const since = useStore(outOfDateSince);
  return (
    <div class="out-of-date" role="status">
      {since !== undefined && (
        <p>
          <Icon name="ring" /> Out of date: the server has not answered since {new Date(since).toLocaleTimeString()}.
          Reconnecting…
        </p>
      )}
    </div>
  );
}
