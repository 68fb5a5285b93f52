import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { proto } from "tenter/web";

import { useSession } from "../api/session";
import type { List } from "../api/use-list";
import { useLoad } from "../api/use-load";
import { Approval } from "../pending/approval";
import { Question } from "../pending/question";
import { href, threadHref, useTitle } from "../route";
import { useObserved } from "../store";
import { ShowMore } from "../ui/show-more";
import { Empty, Loaded } from "../ui/states";
import { Labels } from "../ui/text";
import { RelativeTime } from "../ui/time";

const POINTER_PAUSE_MS = 600;

function idOf({ kind }: proto.Pending): string {
  return (kind.case === "approval" ? kind.value.approvalId : kind.value?.questionId) ?? "";
}

/** What arrives while the page is open goes to its end, so that no new call slides under a pointer that is about to allow. */
function useInOrderOfArrival(items: proto.Pending[]): proto.Pending[] {
  const places = useRef(new Map<string, number>()).current;
  for (const id of items.map(idOf)) if (!places.has(id)) places.set(id, places.size);
  return items.toSorted((one, other) => (places.get(idOf(one)) ?? 0) - (places.get(idOf(other)) ?? 0));
}

/** When a card goes, those below it move up. A click that was meant for it must not land on the next. */
function usePointerPause(items: proto.Pending[]): RefObject<HTMLDivElement | null> {
  const page = useRef<HTMLDivElement>(null);
  const earlier = useRef<string[]>([]);
  useLayoutEffect(() => {
    const now = items.map(idOf);
    const hasMoved = earlier.current.some((id, place) => place < now.length && now[place] !== id);
    earlier.current = now;
    if (hasMoved) page.current?.animate({ pointerEvents: ["none", "none"] }, POINTER_PAUSE_MS);
  });
  return page;
}

export function InboxPage({ pending }: { pending: List<proto.Pending> }) {
  useTitle("Inbox");
  useObserved(pending.load);
  const items = useInOrderOfArrival(pending.load.value?.items ?? []);
  const page = usePointerPause(items);
  return (
    <div ref={page} class="page narrow">
      <h1>Inbox</h1>
      <Loaded load={pending.load}>
        {() =>
          items.length === 0 ? (
            <Empty icon="inbox" title="Nothing waits for you">
              <p>Approvals and questions appear here, from any depth of any run.</p>
            </Empty>
          ) : (
            items.map((item) => <Card key={idOf(item)} pending={item} />)
          )
        }
      </Loaded>
      <ShowMore list={pending} />
    </div>
  );
}

function Card({ pending }: { pending: proto.Pending }) {
  const { reader, may } = useSession();
  const { kind, runId, threadId, path, principal, conversationId } = pending;
  const goal = useLoad(
    async (signal) => (await reader.getRun(runId, { maxThreads: 1, signal })).run.goal,
    [reader, runId],
  );
  return (
    <article class="card stack">
      <header>
        <h2 class="clip">
          <a href={threadHref(threadId, { event: kind.value?.call })}>{goal.value ?? path}</a>
        </h2>
        <div class="run-meta">
          <span>{path}</span>
          <RelativeTime time={pending.callTime} />
          {may.seeOthers && <span>by {principal}</span>}
          {conversationId && principal === may.caller.principal && (
            <a href={href(["chat", conversationId])}>Its chat</a>
          )}
          <Labels labels={pending.labels} />
        </div>
      </header>
      {kind.case === "approval" && (
        <Approval request={kind.value} callArguments={pending.arguments} unreadSteers={pending.unreadSteers} />
      )}
      {kind.case === "question" && <Question asked={kind.value} mayAnswer={may.steer(principal)} />}
    </article>
  );
}
