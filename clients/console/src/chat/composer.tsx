import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Input } from "tenter/web";

import { useRequestId } from "../api/request-id";
import { useAction } from "../api/use-action";
import { revealed } from "../format";
import { type Draft, inputsOf, withFiles } from "../runs/inputs-editor";
import { Form } from "../ui/form";
import { Icon } from "../ui/icon";
import { Problem } from "../ui/states";
import { AttachButton } from "../values/attach";

export interface Message {
  text: string;
  inputs: Record<string, Input>;
  requestId: string;
}

/** What has been typed in each chat and not sent. It outlasts a look at another page. */
const drafts = new Map<string, string>();

interface ComposerProps {
  chatId: string;
  /** What else the request depends on, so that a changed one is not taken for a repeat. */
  context?: unknown;
  send: (message: Message) => Promise<void>;
  /** More buttons. */
  children?: ComponentChildren;
}

export function Composer({ chatId, context, send, children }: ComposerProps) {
  const action = useAction();
  const once = useRequestId();
  const [text, setText] = useState(drafts.get(chatId) ?? "");
  const [files, setFiles] = useState<Draft[]>([]);
  const write = (typed: string) => {
    drafts.set(chatId, typed);
    setText(typed);
  };
  const submit = async () => {
    const inputs = await inputsOf(files);
    await once([text, files, context], (requestId) => send({ text, inputs, requestId }));
    // What was typed meanwhile is the next message.
    const now = drafts.get(chatId) ?? "";
    write(now.startsWith(text) ? now.slice(text.length) : now);
    setFiles([]);
  };
  return (
    <Form class="composer" sendsOnEnter onSubmit={() => action.run(submit)}>
      <Problem error={action.error} />
      {files.length > 0 && (
        <div class="buttons attachments">
          {files.map((file) => (
            <button
              key={file.id}
              type="button"
              class="small"
              title="Remove"
              onClick={() => setFiles(files.filter((one) => one !== file))}
            >
              {typeof file.content !== "string" && revealed(file.content.name)} <Icon name="close" />
            </button>
          ))}
        </div>
      )}
      <textarea
        ref={focusOnWideScreen}
        rows={1}
        required
        aria-label="Message"
        placeholder="Message"
        value={text}
        onInput={({ currentTarget }) => write(currentTarget.value)}
      />
      <AttachButton label="Attach" onFiles={(added) => setFiles(withFiles(files, added))} />
      {children}
      <button class="primary" aria-busy={action.isBusy}>
        Send
      </button>
    </Form>
  );
}

/** On a phone, the keyboard would cover the chat. */
function focusOnWideScreen(box: HTMLTextAreaElement | null): void {
  if (matchMedia("(pointer: fine)").matches) box?.focus();
}
