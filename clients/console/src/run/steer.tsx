import { useState } from "preact/hooks";
import type { Client, SteerOptions } from "tenter/web";

import { withRequestId } from "../api/request-id";
import { useSession } from "../api/session";
import { useAction } from "../api/use-action";
import { Checkbox, Form } from "../ui/form";
import { Problem } from "../ui/states";
import { afterSending, useDraft } from "../ui/use-draft";
import type { ThreadLog } from "./log/thread-log";

/**
 * Resolves once the thread has the message. The call itself lasts until a model has read it, which may be hours later,
 * and would hold one of the browser's few connections all that time.
 */
async function steer(client: Client, threadId: string, message: string, options: SteerOptions): Promise<void> {
  const logged = new AbortController();
  try {
    await client.steer(threadId, message, { ...options, onSteered: () => logged.abort(), signal: logged.signal });
  } catch (error) {
    if (!logged.signal.aborted) throw error;
  }
}

export function SteerBox({ thread }: { thread: ThreadLog }) {
  const { writer } = useSession();
  const action = useAction();
  const draft = useDraft(`steer ${thread.id}`, "");
  const message = draft.value;
  const [interrupt, setInterrupt] = useState(false);
  const send = async () => {
    await withRequestId([thread.id, message, interrupt], (requestId) =>
      steer(writer, thread.id, message, { interrupt, requestId }),
    );
    draft.update(afterSending(message));
  };
  // A thread may end while its steer is being typed, and the text must not vanish with the box.
  if (thread.result && !message) return null;
  return (
    <Form class="composer" sendsOnEnter onSubmit={() => action.run(send)}>
      <Problem error={action.error} />
      <textarea
        rows={1}
        required
        aria-label={`Steer ${thread.name}`}
        placeholder={`Steer ${thread.name}…`}
        value={message}
        onInput={({ currentTarget }) => draft.set(currentTarget.value)}
      />
      <Checkbox label="Interrupt" checked={interrupt} onChange={setInterrupt} />
      <button class="primary" aria-busy={action.isBusy}>
        Steer
      </button>
    </Form>
  );
}
