import { useEffect, useRef, useState } from "preact/hooks";
import type { proto } from "tenter/web";

import { useSession } from "../api/session";
import { threadHref, useRoute } from "../route";
import { Icon } from "../ui/icon";
import { Badge } from "../ui/status";
import { CancelDialog } from "./dialogs";
import type { Entry } from "./log/entry";
import type { ThreadLog } from "./log/thread-log";
import { useRun } from "./run-context";
import { SteerBox } from "./steer";
import { BudgetTab } from "./tabs/budget";
import { ChangeTab } from "./tabs/change";
import { ChecksTab } from "./tabs/checks";
import { PolicyTab } from "./tabs/policy";
import { ValuesTab } from "./tabs/values";
import { Transcript } from "./transcript/transcript";

interface PaneProps {
  thread: ThreadLog;
  linked: Entry | undefined;
  rootChange: proto.Change | undefined;
  onSettled: () => void;
}

export function ThreadPane({ thread, linked, rootChange, onSettled }: PaneProps) {
  const { may } = useSession();
  const { maySteer: maySteerRoot, mayOperate, hasEnded } = useRun();
  // One who only converses has no say in how the root has the work done.
  const maySteer = thread.parent ? mayOperate : maySteerRoot;
  const [isCancelling, setCancelling] = useState(false);
  const tabs = [
    { name: "", title: "Transcript" },
    {
      name: "change",
      title: "Change",
      isHidden: !may.inspect,
      content: <ChangeTab thread={thread} rootChange={rootChange} onSettled={onSettled} />,
    },
    { name: "checks", title: "Checks", content: <ChecksTab thread={thread} /> },
    { name: "values", title: "Values", content: <ValuesTab thread={thread} /> },
    { name: "budget", title: "Budget", content: <BudgetTab thread={thread} /> },
    { name: "policy", title: "Policy", isHidden: !may.inspect, content: <PolicyTab thread={thread} /> },
  ].filter(({ isHidden }) => !isHidden);
  const { query } = useRoute();
  const wanted = query.get("tab");
  const found = query.get("found");
  const tab = tabs.find(({ name }) => name === wanted) ?? tabs[0];
  const pane = useRef<HTMLElement>(null);
  useEffect(() => {
    // On a phone the pane lies below the tree, and a link to one of its tabs would seem to do nothing.
    if (wanted) pane.current?.scrollIntoView({ block: "nearest" });
  }, [wanted]);
  return (
    <section ref={pane} class="thread-pane" aria-label="Thread">
      <div class="pane-head">
        <h2 class="clip" title={thread.path}>
          {thread.parent && <span class="muted">{thread.parent.path}/</span>}
          {thread.name}
        </h2>
        <Badge status={thread.status} />
        <span class="muted grow roomy">{thread.spawned.kind}</span>
        {found && (
          <a class="button small" href={threadHref(thread.id, { q: found })}>
            Back to the matches
          </a>
        )}
        {maySteer && thread.parent && !thread.result && !hasEnded && (
          <button type="button" class="small" onClick={() => setCancelling(true)}>
            <Icon name="stop" /> Cancel thread
          </button>
        )}
      </div>
      <nav class="tabs" aria-label="Views of the thread">
        {tabs.map(({ name, title }) => (
          <a
            key={name}
            href={threadHref(thread.id, { tab: name })}
            aria-current={name === tab?.name ? "page" : undefined}
          >
            {title}
          </a>
        ))}
      </nav>
      {tab?.content ? (
        <div key={tab.name} class="scrolls padded stack loose" tabIndex={0} role="region" aria-label={tab.title}>
          {tab.content}
        </div>
      ) : (
        <Transcript thread={thread} linked={linked} />
      )}
      {maySteer && !thread.isReviewer && (!hasEnded || thread.result) && <SteerBox thread={thread} />}
      {isCancelling && <CancelDialog threadId={thread.id} name={thread.name} onClose={() => setCancelling(false)} />}
    </section>
  );
}
