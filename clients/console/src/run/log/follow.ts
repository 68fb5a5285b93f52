// Reads a run's log from the server, and keeps it current.
import { useCallback, useMemo } from "preact/hooks";
import type { Client } from "tenter/web";

import { keepLive } from "../../api/keep-live";
import { useSession } from "../../api/session";
import { type Following, useFollowing } from "../../api/use-following";
import { useObserved } from "../../store";
import { RunLog } from "./run-log";

/** How often the page is drawn while updates keep coming. */
const REDRAW_MS = 80;
/** History comes in far larger pieces than can be read within one frame. */
const LONGEST_TASK_MS = 40;

/** Lets the browser handle input and draw. A timer would be slowed down to one a second in a hidden tab. */
function nextTask(): Promise<unknown> {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(undefined);
  return new Promise((resolve) => (port1.onmessage = resolve)).finally(() => port1.close());
}

interface ReadOptions {
  follow: boolean;
  signal: AbortSignal;
  onChange?: () => void;
}

/** Adds what the log lacks. */
export async function readInto(log: RunLog, client: Client, { follow, signal, onChange }: ReadOptions): Promise<void> {
  const updates = client.watch(log.id, {
    afterSeq: BigInt(log.lastSeq),
    follow,
    deltas: true,
    signal,
    onCommandOutput: (output) => {
      log.addOutput(output);
      onChange?.();
    },
  });
  let taskStart = performance.now();
  for await (const update of updates) {
    if (update.type === "event") log.add(update.event);
    else log.addDelta(update.delta);
    onChange?.();
    if (performance.now() - taskStart > LONGEST_TASK_MS) {
      await nextTask();
      taskStart = performance.now();
    }
  }
}

async function follow(log: RunLog, client: Client, signal: AbortSignal): Promise<void> {
  let timer: number | undefined;
  const onChange = () => {
    timer ??= window.setTimeout(() => {
      timer = undefined;
      log.notify();
    }, REDRAW_MS);
  };
  const poll = async (signal: AbortSignal) => {
    await readInto(log, client, { follow: false, signal, onChange });
    log.notify();
    return log.hasEnded;
  };
  const stream = async (signal: AbortSignal, reached: () => void) => {
    // A stream of a quiet run says nothing for many seconds, so only a call that ends shows that the server is back.
    const hasEnded = await poll(signal);
    reached();
    if (!hasEnded) await readInto(log, client, { follow: true, signal, onChange });
  };
  await keepLive({ kind: "run", stream, poll }, signal);
}

export function useRunLog(runId: string): Following & { log: RunLog } {
  const { reader } = useSession();
  const log = useMemo(() => new RunLog(runId), [runId]);
  useObserved(log);
  return { log, ...useFollowing(useCallback((signal) => follow(log, reader, signal), [log, reader])) };
}
