import { type Callbacks, Responder } from "./callbacks.js";
import type { BaseClient } from "./client.js";
import type { Feed, Update } from "./feed.js";
import type { CallOptions } from "./options.js";
import { type OutputOptions, type OutputType, parseOutput } from "./output.js";
import { printable } from "./printable.js";
import * as proto from "./proto.js";
import type { Value } from "./values.js";

/** How a thread ended. */
export interface Result extends Omit<proto.ThreadResult, "output" | "$typeName" | "$unknown"> {
  runId: string;
  threadId: string;
  /** Whether the outcome is OK. If not, `error` says why. */
  ok: boolean;
  /** In full, however large. */
  output: Value | undefined;
}

export interface SteerOptions extends CallOptions {
  /** Abandons the answer that the model is writing, and asks again. */
  interrupt?: boolean;
  /** Default: a new UUID. */
  requestId?: string;
  /** Called once the message is in the thread's inbox, and again if the call is repeated. Aborting then loses nothing. */
  onSteered?: () => void;
}

export interface CancelOptions extends CallOptions {
  /** Shown in the results. */
  reason?: string;
}

type ThreadOptions = CallOptions & Callbacks & Partial<OutputOptions<unknown>> & { cancelOnDisconnect?: boolean };

/**
 * A thread and all below it. Iterate over it for its updates, one reader at a time. Leaving a loop early hangs up
 * (unless that would cancel the thread), and the next loop or `result` goes on from there.
 */
export class Thread<R = Result> implements AsyncIterable<Update>, Disposable {
  readonly #client: BaseClient;
  readonly #feed: Feed;
  readonly #responder: Responder;
  readonly #output: OutputType<unknown> | undefined;
  readonly #cancelsOnDisconnect: boolean;
  readonly #signal: AbortSignal | undefined;
  #isBeingRead = false;

  /** Use the client's `spawn`, `fork`, `rerun` or `watch`. */
  constructor(client: BaseClient, feed: Feed, options: ThreadOptions) {
    this.#client = client;
    this.#feed = feed;
    this.#responder = new Responder(client, feed, options);
    this.#output = options.output;
    this.#cancelsOnDisconnect = options.cancelOnDisconnect ?? false;
    this.#signal = options.signal;
  }

  /** A root's id is also its run's. */
  get id(): string {
    return this.#feed.threadId;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Update, void> {
    if (this.#isBeingRead) throw new TypeError("the thread is already being read; use `watch` for a second reader");
    this.#isBeingRead = true;
    try {
      for (let update; (update = await this.#feed.next());) {
        if (update.type === "event") this.#responder.hear(update.event);
        yield update;
      }
    } finally {
      if (!this.#cancelsOnDisconnect) await this.#feed.release();
      this.#isBeingRead = false;
    }
  }

  /** Skips the remaining updates, and waits for the end. It resolves whatever the outcome, so look at `ok`. */
  async result(): Promise<R> {
    if (!this.#feed.ending) {
      const updates = this[Symbol.asyncIterator]();
      while (!(await updates.next()).done);
    }
    if (!this.#feed.ending) throw new Error("the thread has not ended, and is watched with `follow: false`");
    const result = await readResult(this.#client, { ...this.#feed.ending, threadId: this.id }, this.#signal);
    return (this.#output ? await parseOutput(this.#output, result) : result) as R;
  }

  /** See `Client.steer`. */
  steer(message: string, options?: SteerOptions): Promise<boolean> {
    return this.#client.steer(this.id, message, options);
  }

  /** See `Client.cancel`. */
  cancel(options?: CancelOptions): Promise<Result> {
    return this.#client.cancel(this.id, options);
  }

  /** Stops following a thread that you will not read to its end. It runs on, unless `cancelOnDisconnect`. */
  close(): void {
    this.#feed.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

export async function readResult(
  client: BaseClient,
  { runId, threadId, result }: { runId: string; threadId: string; result: proto.ThreadResult },
  signal?: AbortSignal,
): Promise<Result> {
  const output = await client.resolve(result.output, { signal });
  const { outcome, summary, artifacts, children, notes, error, usage, verification, change, evidence } = result;
  const ok = outcome === proto.Outcome.OK;
  return printable({
    runId,
    threadId,
    ok,
    outcome,
    summary,
    output,
    artifacts,
    children,
    notes,
    error,
    usage,
    verification,
    change,
    evidence,
    handedBack: result.handedBack,
  });
}
