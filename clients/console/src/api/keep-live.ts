// Keeps a view current without using up the browser's connections. Over HTTP/1.1 all tabs together get six to a
// server, and once streams held them all, no tab could load or send anything.
import { pause } from "./client-internals";
import { untilAnswered } from "./connection";
import { hasReason } from "./errors";

/** For each of the two kinds of stream. That leaves two connections for calls. */
const STREAMS_ACROSS_TABS = 2;
const POLL_MS = 1000;

export interface LiveSource {
  /** A tab has at most one source of each kind. */
  kind: "run" | "runs";
  /** Follows the source to its end. It calls `reached` when it first hears from the server. */
  stream(signal: AbortSignal, reached: () => void): Promise<void>;
  /** Reads what is new, and resolves to whether the source has ended. */
  poll(signal: AbortSignal): Promise<boolean>;
}

function sharesConnections(): boolean {
  const [page] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
  return ["h2", "h3"].includes(page?.nextHopProtocol ?? "");
}

/** Runs `stream` if this tab may hold one more connection open, and resolves to whether it did. */
async function streamIfSlotIsFree(kind: string, stream: () => Promise<void>): Promise<boolean> {
  const run = () => stream().then(() => true);
  if (sharesConnections()) return run();
  // A page that came over plain HTTP from another machine has no locks, so it cannot count the other tabs' streams.
  if (!("locks" in navigator)) return false;
  for (let slot = 0; slot < STREAMS_ACROSS_TABS; slot++) {
    const name = `tenter-${kind}-${slot}`;
    if (await navigator.locks.request(name, { ifAvailable: true }, (lock) => lock !== null && run())) return true;
  }
  return false;
}

/** Streams if it can, or else polls once. Resolves to whether the source has ended. */
async function read(source: LiveSource, signal: AbortSignal, reached: () => void): Promise<boolean> {
  try {
    if (await streamIfSlotIsFree(source.kind, () => source.stream(signal, reached))) return true;
  } catch (error) {
    if (!hasReason(error, "TOO_MANY_WATCHERS")) throw error;
  }
  return source.poll(signal);
}

/** Aborts when the tab is next hidden or shown, or when `signal` does. */
function untilVisibilityChanges(signal: AbortSignal): AbortSignal {
  const changed = new AbortController();
  const either = AbortSignal.any([signal, changed.signal]);
  document.addEventListener("visibilitychange", () => changed.abort(), { signal: either });
  return either;
}

/** Follows `source` while the tab is visible, until it ends or `signal` aborts. It rejects if the server refuses. */
export async function keepLive(source: LiveSource, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    const interrupted = untilVisibilityChanges(signal);
    if (document.hidden) {
      await new Promise((resolve) => interrupted.addEventListener("abort", resolve));
      continue;
    }
    try {
      while (!(await untilAnswered((reached) => read(source, interrupted, reached), interrupted))) {
        await pause(POLL_MS, interrupted);
        interrupted.throwIfAborted();
      }
      return;
    } catch (error) {
      if (!interrupted.aborted) throw error;
    }
  }
}
