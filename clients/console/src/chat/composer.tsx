import type { ComponentChildren } from "preact";
import type { Input } from "tenter/web";

import { withRequestId } from "../api/request-id";
import { useAction } from "../api/use-action";
import { revealedName } from "../format";
import { type InputField, inputsOf, withFiles } from "../runs/inputs-editor";
import { Form } from "../ui/form";
import { Icon } from "../ui/icon";
import { Problem } from "../ui/states";
import { afterSending, useDraft } from "../ui/use-draft";
import { AttachButton } from "../values/attach";

export interface Message {
  text: string;
  inputs: Record<string, Input>;
  requestId: string;
}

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
  const draft = useDraft(`message ${chatId}`, "");
  const { value: files, set: setFiles, update: updateFiles } = useDraft<InputField[]>(`files ${chatId}`, []);
  const text = draft.value;
  const submit = async () => {
    const inputs = await inputsOf(files);
    await withRequestId([chatId, text, files, context], (requestId) => send({ text, inputs, requestId }));
    draft.update(afterSending(text));
    updateFiles((now) => now.filter((file) => !files.includes(file)));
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
              {typeof file.content !== "string" && revealedName(file.content.name)} <Icon name="close" />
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
        onInput={({ currentTarget }) => draft.set(currentTarget.value)}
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
