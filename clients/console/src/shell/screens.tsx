// Which screen each URL shows.
import type { ComponentChildren } from "preact";
import { useCallback, useEffect, useErrorBoundary, useRef } from "preact/hooks";
import type { proto } from "tenter/web";

import { AgentsPage } from "../agents/agents-page";
import { useSession } from "../api/session";
import { useFollowing } from "../api/use-following";
import type { List } from "../api/use-list";
import { ChatPage } from "../chat/chat-page";
import { ChoosePage } from "../compare/choose-page";
import { ComparePage } from "../compare/compare-page";
import { InboxPage } from "../inbox/inbox-page";
import { usePending } from "../pending/use-pending";
import { href, useRoute, useTitle } from "../route";
import { RunPage } from "../run/run-page";
import { NewRunPage } from "../runs/new-run-page";
import { RunsPage } from "../runs/runs-page";
import { Empty, Problem } from "../ui/states";
import { UsagePage } from "../usage/usage-page";
import { OutOfDate, TopBar } from "./top-bar";

function screenAt(path: string[], pending: List<proto.Pending>): ComponentChildren {
  const [screen = "runs", first, second] = path;
  if (screen === "runs" && first === "new") return <NewRunPage />;
  if (screen === "runs") return first ? <RunPage key={first} runId={first} /> : <RunsPage />;
  if (screen === "compare" && first)
    return second ? <ComparePage beforeId={first} afterId={second} /> : <ChoosePage runId={first} />;
  if (screen === "inbox") return <InboxPage pending={pending} />;
  if (screen === "chat") return <ChatPage id={first} />;
  if (screen === "usage") return <UsagePage />;
  if (screen === "agents") return <AgentsPage name={first} />;
  return <NotFound />;
}

function NotFound() {
  useTitle("Not found");
  return (
    <div class="page">
      <h1>Not found</h1>
      <Empty icon="search" title="There is no page at this address">
        <a href={href(["runs"])}>Go to the runs</a>
      </Empty>
    </div>
  );
}

/** Keeps a fault in one screen from leaving the whole page blank. */
function Guarded({ children }: { children: ComponentChildren }) {
  const [fault, reset] = useErrorBoundary(reportError) as [unknown, () => void];
  return fault ? (
    <div class="page">
      <h1>This page has failed</h1>
      <Problem error={fault} retry={reset} />
    </div>
  ) : (
    children
  );
}

export function Screens() {
  const { runChanges, may } = useSession();
  const { path } = useRoute();
  const pending = usePending();
  const { error, retry } = useFollowing(useCallback((signal) => runChanges.follow(signal), [runChanges]));

  const main = useRef<HTMLElement>(null);
  const place = path.join("/");
  useEffect(() => {
    // The link that led here is gone, and the keyboard would start again from the top bar.
    if (document.activeElement === document.body) main.current?.focus();
    main.current?.scrollTo(0, 0);
  }, [place]);

  const { items = [], hasMore } = pending.load.value ?? {};
  const own = items.filter((item) => may.settle(item)).length;
  const screen = path[0] === "compare" ? "runs" : (path[0] ?? "runs");
  return (
    <>
      <TopBar screen={screen} waiting={own > 0 ? `${own}${hasMore ? "+" : ""}` : ""} />
      <OutOfDate />
      <main ref={main} class="scrolls" tabIndex={-1}>
        <Problem error={error} retry={retry} />
        <Guarded key={path[0]}>{screenAt(path, pending)}</Guarded>
      </main>
    </>
  );
}

export function NoRights() {
  return (
    <>
      <TopBar screen="" waiting="" />
      <main class="page" tabIndex={-1}>
        <h1>No access</h1>
        <Empty icon="shield" title="This token may not read runs" />
      </main>
    </>
  );
}
