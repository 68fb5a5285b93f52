import { useState } from "preact/hooks";
import type { SpawnOptions } from "tenter/web";

import { withRequestId } from "../api/request-id";
import { useSession } from "../api/session";
import { idOfStarted } from "../api/starting";
import { useAction } from "../api/use-action";
import { useList } from "../api/use-list";
import { useLoad, useReloadOnRuns } from "../api/use-load";
import { go, href, useTitle } from "../route";
import { CommandDialog } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { ShowMore } from "../ui/show-more";
import { Loaded, Problem } from "../ui/states";
import { useFollowEnd } from "../ui/use-follow-end";
import { Composer, type Message } from "./composer";
import { TurnView } from "./turn-view";
import { carriedOver, inPlaceOf, spawnOf, type Turn, turnsOf } from "./turns";

export function Conversation({ id }: { id: string }) {
  const { reader, writer, may, runChanges } = useSession();
  const { scroller, setFollowing } = useFollowEnd(true);
  const stopping = useAction();
  const [isDeleting, setDeleting] = useState(false);
  const list = useList((options) => reader.listMessages(id, { ...options, newestFirst: true }), [reader, id]);
  useReloadOnRuns(list.load, ({ conversationId }) => conversationId === id);
  const turns = turnsOf(list.load.value?.items ?? []);
  const atWork = turns.find(({ hasEnded }) => !hasEnded);
  const lastId = turns.at(-1)?.runId;
  const profile = useLoad(
    async (signal) => lastId && (await spawnOf(reader, lastId, signal)).profile,
    [reader, lastId],
  ).value;
  const title = list.load.value?.hasMore ? undefined : turns[0]?.goal.text.slice(0, 200);
  useTitle(title?.slice(0, 60) ?? "Chat");

  const start = async (text: string, options: SpawnOptions) => {
    await idOfStarted(writer.spawn(text, { ...options, conversationId: id }));
    setFollowing(true);
    runChanges.announce();
  };
  const send = async ({ text, inputs, requestId }: Message) =>
    start(text, { ...carriedOver(await spawnOf(writer, lastId ?? ""), may), inputs, requestId });
  const resend = (turn: Turn, text: string) =>
    withRequestId([turn.runId, text], async (requestId) =>
      start(text, { ...(await inPlaceOf(writer, turn, may)), requestId }),
    );
  const remove = async () => {
    await writer.deleteConversation(id);
    go(href(["chat"]));
    runChanges.announce();
  };
  return (
    <section class="chat-pane" aria-label="Conversation">
      <div class="pane-head">
        <a class="button plain small narrow-only" href={href(["chat"], { list: 1 })}>
          All chats
        </a>
        <h1 class="clip grow">{title ?? "Chat"}</h1>
        {profile && <a href={href(["agents", profile])}>{profile}</a>}
        {may.start && lastId && (
          <button
            type="button"
            class="plain small"
            aria-label="Delete chat"
            title="Delete chat"
            onClick={() => setDeleting(true)}
          >
            <Icon name="trash" />
          </button>
        )}
      </div>
      <div ref={scroller} class="scrolls" tabIndex={0} role="region" aria-label="Messages">
        <div class="turns">
          <ShowMore list={list} />
          <Loaded load={list.load}>
            {() =>
              turns.map((turn) => (
                <TurnView
                  key={turn.runId}
                  turn={turn}
                  isAtWork={turn === atWork}
                  isLast={turn.runId === lastId}
                  onEnded={list.load.reload}
                  resend={may.start ? (text) => resend(turn, text) : undefined}
                />
              ))
            }
          </Loaded>
          <Problem error={stopping.error} />
        </div>
      </div>
      {may.start && lastId && (
        <Composer chatId={id} send={send}>
          {atWork && (
            <button
              type="button"
              aria-busy={stopping.isBusy}
              onClick={() => stopping.run(() => writer.cancel(atWork.runId, { reason: "stopped in the chat" }))}
            >
              <Icon name="stop" /> Stop
            </button>
          )}
        </Composer>
      )}
      {isDeleting && (
        <CommandDialog
          title="Delete this chat"
          verb="Delete"
          isDangerous
          send={remove}
          onClose={() => setDeleting(false)}
        >
          <p>All its runs are deleted for good, also those that an edit has passed over.</p>
        </CommandDialog>
      )}
    </section>
  );
}
