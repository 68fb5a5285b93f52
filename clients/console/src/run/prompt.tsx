// The request of one model call, as the server has it on record.
import { type Prompt, type PromptMessage, type PromptPart, stringifyJson } from "tenter/web";

import { useSession } from "../api/session";
import { useLoad } from "../api/use-load";
import { counted, indented, revealed } from "../format";
import { Dialog } from "../ui/dialog";
import { Facts, Section } from "../ui/facts";
import { Icon } from "../ui/icon";
import { LongList } from "../ui/long-list";
import { Loaded } from "../ui/states";
import { CopyButton, download, LongText } from "../ui/text";
import { Folded } from "../values/named-values";
import { StoredValue } from "../values/value-view";

export function PromptDialog({ runId, seq, onClose }: { runId: string; seq: number; onClose: () => void }) {
  const { reader } = useSession();
  const load = useLoad((signal) => reader.getPrompt(runId, BigInt(seq), { signal }), [reader, runId, seq]);
  return (
    <Dialog title={`The prompt of call #${seq}`} onClose={onClose} isWide>
      <div class="scrolls stack" tabIndex={0} role="region" aria-label="Prompt">
        <Loaded load={load}>{(prompt) => <PromptView runId={runId} seq={seq} prompt={prompt} />}</Loaded>
      </div>
    </Dialog>
  );
}

function PromptView({ runId, seq, prompt }: { runId: string; seq: number; prompt: Prompt }) {
  const { messages, tools = [], ...settings } = prompt;
  const json = () => indented(stringifyJson(prompt));
  const facts = Object.entries(settings).map(
    ([name, value]) => [name, typeof value === "string" ? value : stringifyJson(value)] as const,
  );
  return (
    <>
      <div class="buttons top">
        <Facts facts={Object.fromEntries(facts)} />
        <span class="grow" />
        <CopyButton label="Copy as JSON" text={json} />
        <button type="button" class="small" onClick={() => download(`${runId}-${seq}.json`, json())}>
          <Icon name="down" /> JSON
        </button>
      </div>
      {tools.length > 0 && (
        <Section title={counted(tools.length, "tool")}>
          <div>
            {tools.map(({ function: { name, description, parameters } }) => (
              <Folded key={name} name={name} note={description}>
                <LongText text={`${description}\n\n${indented(stringifyJson(parameters))}`} isCode />
              </Folded>
            ))}
          </div>
        </Section>
      )}
      <Section title={counted(messages.length, "message")}>
        <div>
          <LongList items={messages} rowHeight={120}>
            {(message, index) => <Message key={index} runId={runId} message={message} />}
          </LongList>
        </div>
      </Section>
    </>
  );
}

function Message({ runId, message }: { runId: string; message: PromptMessage }) {
  const { role, content, tool_calls: calls = [], tool_call_id: answers } = message;
  const parts: PromptPart[] = Array.isArray(content) ? content : content ? [{ type: "text", text: content }] : [];
  const stored = (key: string) => <StoredValue key={key} runId={runId} valueKey={key} look="code" isMedia />;
  return (
    <div class="part message">
      <span class="part-name">
        {role} {answers && `· ${revealed(answers)}`}
      </span>
      {parts.map((part, index) => {
        if (part.type === "text") return <LongText key={index} text={part.text} isCode />;
        return stored(part.type === "file" ? part.file.file_data : part.image_url.url);
      })}
      {calls.map(({ id, function: call }) => (
        <LongText key={id} text={`${id}: ${call.name} ${call.arguments}`} isCode />
      ))}
    </div>
  );
}
