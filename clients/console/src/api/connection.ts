// Whether what the page shows is current, and trying again when it is not.
import { isTransient } from "tenter/web";

import { Store } from "../store";
import { pause } from "./client-internals";
import { needsToken } from "./errors";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 3000;
const TOKEN_PAUSE_MS = 100;

/** Since when some view has been out of touch with the server. */
export const outOfDateSince = new Store<number | undefined>(undefined);
/** Why the server wants a token. It is set until one has been accepted. */
export const tokenRefusal = new Store<unknown>(undefined);

const failing = new Set<object>();

function setFailing(source: object, isFailing: boolean): void {
  if (isFailing) failing.add(source);
  else failing.delete(source);
  outOfDateSince.set(failing.size > 0 ? (outOfDateSince.get() ?? Date.now()) : undefined);
}

/** Has the page ask for a token, and resolves once it has one. */
async function newToken(refusal: unknown, signal: AbortSignal): Promise<void> {
  tokenRefusal.set(refusal);
  while (tokenRefusal.get() !== undefined && !signal.aborted) await pause(TOKEN_PAUSE_MS, signal);
  signal.throwIfAborted();
}

/**
 * Repeats `attempt` while the server is away or wants a token, and has the page say so meanwhile. An attempt that lasts, such
 * as a stream, calls `reached` once it has heard from the server.
 */
export async function untilAnswered<T>(attempt: (reached: () => void) => Promise<T>, signal: AbortSignal): Promise<T> {
  const source = {};
  let pauseMs = FIRST_PAUSE_MS;
  const reached = () => {
    pauseMs = FIRST_PAUSE_MS;
    setFailing(source, false);
  };
  try {
    for (;;) {
      try {
        return await attempt(reached);
      } catch (error) {
        signal.throwIfAborted();
        if (needsToken(error)) {
          await newToken(error, signal);
          continue;
        }
        if (!isTransient(error)) throw error;
      }
      setFailing(source, true);
      await pause(pauseMs * (0.5 + Math.random() / 2), signal);
      pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
    }
  } finally {
    setFailing(source, false);
  }
}
