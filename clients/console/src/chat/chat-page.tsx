import type { Profiles } from "tenter/web";

import { useSession } from "../api/session";
import { idOfStarted } from "../api/starting";
import { useList } from "../api/use-list";
import { useReloadOnRuns } from "../api/use-load";
import { useProfiles } from "../api/use-profiles";
import { go, href, useRoute, useTitle } from "../route";
import { defaultSettings, MoreSettings, optionsOf, ProfileFields } from "../runs/settings";
import { Icon } from "../ui/icon";
import { ShowMore } from "../ui/show-more";
import { Empty, Loaded } from "../ui/states";
import { Mark, RUNNING } from "../ui/status";
import { RelativeTime } from "../ui/time";
import { useDraft } from "../ui/use-draft";
import { Composer, type Message } from "./composer";
import { Conversation } from "./conversation";

/** A phone has room for either the list or one chat. */
export function ChatPage({ id }: { id: string | undefined }) {
  const showsList = useRoute().query.has("list");
  return (
    <div class={showsList ? "chat-page shows-list" : "chat-page"}>
      <Chats current={id} />
      {id ? <Conversation key={id} id={id} /> : <NewChatPane />}
    </div>
  );
}

function Chats({ current }: { current: string | undefined }) {
  const { reader, may } = useSession();
  const { principal } = may.caller;
  // A Spawn always goes to the caller's own conversation, so only those can be carried on here.
  const list = useList(
    async function* (options) {
      for await (const chat of reader.listConversations(options)) if (chat.principal === principal) yield chat;
    },
    [reader, principal],
  );
  useReloadOnRuns(list.load, (run) => run.conversationId !== "" && run.principal === principal);
  return (
    <nav class="chats scrolls" aria-label="Chats">
      <h1 class="narrow-only">Chats</h1>
      {may.start && (
        <a class="button" href={href(["chat"])}>
          <Icon name="plus" /> New chat
        </a>
      )}
      <Loaded load={list.load}>
        {({ items }) =>
          items.length === 0 ? (
            <p class="muted">No chats yet.</p>
          ) : (
            items.map(({ conversationId, goal, updateTime, busy }) => (
              <a
                key={conversationId}
                class="side-link"
                href={href(["chat", conversationId])}
                aria-current={conversationId === current ? "page" : undefined}
              >
                <span class="clip">{goal}</span>
                <span class="muted small-print">
                  {busy && <Mark status={RUNNING} />} <RelativeTime time={updateTime} />
                </span>
              </a>
            ))
          )
        }
      </Loaded>
      <ShowMore list={list} />
    </nav>
  );
}

function NewChatPane() {
  const { may } = useSession();
  const profiles = useProfiles();
  useTitle("Chat");
  return (
    <section class="chat-pane" aria-label="Conversation">
      <div class="pane-head">
        <a class="button plain small narrow-only" href={href(["chat"], { list: 1 })}>
          All chats
        </a>
        <h1>New chat</h1>
      </div>
      <Loaded load={profiles}>
        {(config) =>
          may.start && config.profiles.length > 0 ? (
            <NewChat config={config} />
          ) : (
            <Empty icon="shield" title="Your token may start no chat" />
          )
        }
      </Loaded>
    </section>
  );
}

function NewChat({ config }: { config: Profiles }) {
  const { writer, may } = useSession();
  const { query } = useRoute();
  const profile = query.get("profile");
  const { value: settings, set: setSettings } = useDraft(
    `chat with ${profile ?? ""}`,
    defaultSettings(config, profile),
  );
  const send = async ({ text, inputs, requestId }: Message) => {
    // So a first message that is sent again goes to the same conversation.
    const conversationId = requestId;
    await idOfStarted(writer.spawn(text, { ...optionsOf(settings, config, may), conversationId, inputs, requestId }));
    go(href(["chat", conversationId]));
  };
  return (
    <>
      <div class="scrolls">
        <div class="turns">
          <div class="card stack loose">
            <ProfileFields config={config} settings={settings} onChange={setSettings} />
            <MoreSettings config={config} settings={settings} onChange={setSettings} />
          </div>
          <p class="muted">Each message is a run. These settings hold for all the messages of the chat.</p>
        </div>
      </div>
      <Composer chatId="" context={settings} send={send} />
    </>
  );
}
