import { useState } from "preact/hooks";
import type { Client } from "tenter/web";

import { useRequestId } from "../api/request-id";
import { useSession } from "../api/session";
import { useAction } from "../api/use-action";
import { Checkbox, Form } from "../ui/form";
import { Problem } from "../ui/states";
import type { RunLog } from "./log/run-log";
import type { ThreadLog } from "./log/thread-log";
import { useRun } from "./run-context";

/** What has been typed for each thread and not sent. It outlasts a look at another thread. */
const drafts = new WeakMap<ThreadLog, string>();

interface SteerOrder {
  message: string;
  interrupt: boolean;
  requestId: string;
}

/**
 * Resolves once the log has the message. The call itself lasts until a model has read it, which may be hours later,
 * and would hold one of the browser's few connections all that time.
 */
async function steer(
  client: Client,
  log: RunLog,
  threadId: string,
  { message, ...options }: SteerOrder,
): Promise<void> {
  const logged = new AbortController();
  let seen = log.lastSeq;
  const stopLooking = log.subscribe(() => {
    while (seen < log.lastSeq) if (log.entryAt(++seen)?.get("steered")?.message === message) logged.abort();
  });
  try {
    await client.steer(threadId, message, { ...options, signal: logged.signal });
  } catch (error) {
    if (!logged.signal.aborted) throw error;
  } finally {
    stopLooking();
  }
}

export function SteerBox({ thread }: { thread: ThreadLog }) {
  const { log } = useRun();
  const { writer } = useSession();
  const action = useAction();
  const once = useRequestId();
  const [message, setMessage] = useState(drafts.get(thread) ?? "");
  const [interrupt, setInterrupt] = useState(false);
  const write = (text: string) => {
    drafts.set(thread, text);
    setMessage(text);
  };
  const send = async () => {
    await once([message, interrupt], (requestId) => steer(writer, log, thread.id, { message, interrupt, requestId }));
    if (drafts.get(thread) === message) write("");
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
        onInput={({ currentTarget }) => write(currentTarget.value)}
      />
      <Checkbox label="Interrupt" checked={interrupt} onChange={setInterrupt} />
      <button class="primary" aria-busy={action.isBusy}>
        Steer
      </button>
    </Form>
  );
}
