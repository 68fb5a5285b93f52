import { useEffect, useMemo, useRef } from "preact/hooks";
import type { proto } from "tenter/web";

import { Observable, useObserved } from "../store";
import { pause } from "./client-internals";
import { untilAnswered } from "./connection";
import { useSession } from "./session";

/** However fast runs change, a view reads them no more often than this. */
const RELOAD_GAP_MS = 400;

/** What is read from the server. While it is read again, `value` stays. */
export class Load<T> extends Observable {
  value: T | undefined;
  /** Why the last read was refused. A server that is away is no error: the read waits for it. */
  error: unknown;
  readonly #read: (signal: AbortSignal) => Promise<T>;
  readonly #stop = new AbortController();
  #isWanted = false;
  #isReading = false;

  constructor(read: (signal: AbortSignal) => Promise<T>) {
    super();
    this.#read = read;
  }

  /** Any number of calls during a read lead to one more read after it. */
  readonly reload = (): void => {
    this.#isWanted = true;
    if (!this.#isReading) void this.#readWhileWanted();
  };

  stop(): void {
    this.#stop.abort();
  }

  async #readWhileWanted(): Promise<void> {
    const { signal } = this.#stop;
    this.#isReading = true;
    while (this.#isWanted && !signal.aborted) {
      this.#isWanted = false;
      try {
        this.value = await untilAnswered(() => this.#read(signal), signal);
        this.error = undefined;
      } catch (error) {
        this.error = error;
      }
      this.notify();
      await pause(RELOAD_GAP_MS, signal);
    }
    this.#isReading = false;
  }
}

/** Reads now, and from nothing whenever one of `inputs` changes. */
export function useLoad<T>(read: (signal: AbortSignal) => Promise<T>, inputs: unknown[]): Load<T> {
  // eslint-disable-next-line react-hooks/exhaustive-deps -- The linter checks `inputs` where this hook is called.
  const load = useMemo(() => new Load(read), inputs);
  useObserved(load);
  useEffect(() => {
    load.reload();
    return () => load.stop();
  }, [load]);
  return load;
}

/** Reads again when a run changes for which `matters` holds, and when changes may have been missed. */
export function useReloadOnRuns(
  load: Load<unknown>,
  matters: (run: proto.Run) => boolean = () => true,
  isOn = true,
): void {
  const { runChanges } = useSession();
  const latest = useRef(matters);
  latest.current = matters;
  useEffect(
    () =>
      runChanges.subscribe((run) => {
        if (isOn && (!run || latest.current(run))) load.reload();
      }),
    [runChanges, load, isOn],
  );
}

/** Reads again every `ms` while the tab is visible, for what no stream reports. */
export function useReloadEvery(load: Load<unknown>, ms: number | undefined): void {
  useEffect(() => {
    if (ms === undefined) return undefined;
    const timer = setInterval(() => {
      if (!document.hidden) load.reload();
    }, ms);
    return () => clearInterval(timer);
  }, [load, ms]);
}
