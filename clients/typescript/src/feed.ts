import { FreshDeltas } from "./deltas.js";
import type * as proto from "./proto.js";
import { cutShort, Patience, type RetryRules } from "./retry.js";

/** An entry of the run's log, or a piece of a model's answer. */
export type Update = { type: "event"; event: proto.Event } | { type: "delta"; delta: proto.Delta };

/** What a stream carries besides events. It is live only, and some may be missed. */
export interface LiveOptions {
  /** Also streams model text as it is written. */
  deltas?: boolean;
  /**
   * Gets each piece of what a `shell` call or a check prints, with or without `deltas`. It is called and awaited while
   * the thread is being read, between updates. What it throws rejects that read.
   */
  onCommandOutput?: (output: proto.CommandOutput) => unknown;
}

/** The `deltas` of a request, which brings both model text and commands' output. */
export function wantsLiveOutput({ deltas, onCommandOutput }: LiveOptions): boolean {
  return Boolean(deltas) || Boolean(onCommandOutput);
}

interface FeedOptions extends LiveOptions {
  /** Empty for a spawn, whose first event tells it. */
  threadId: string;
  afterSeq: bigint;
  /** If false, a stream that closes OK is the end, whether or not the thread has ended. */
  follow: boolean;
  retry: RetryRules;
  signal: AbortSignal | undefined;
  open(threadId: string, afterSeq: bigint, signal: AbortSignal): AsyncGenerator<proto.Update, void>;
}

/** One subtree's updates over as many connections as it takes, with each event exactly once. */
export class Feed {
  threadId: string;
  /** The last event that was handed out. Only a newer event moves it, so an empty connection cannot lose it. */
  cursor: bigint;
  /** Set once the thread's own `ended` has come. */
  ending: { runId: string; result: proto.ThreadResult } | undefined;
  /** Aborts once the feed can no longer be read. */
  readonly signal: AbortSignal;

  readonly #options: FeedOptions;
  readonly #closed = new AbortController();
  readonly #deltas = new FreshDeltas();
  #stream: AsyncGenerator<proto.Update, void> | undefined;
  #peeked: Update | undefined;
  #isOver = false;

  constructor(options: FeedOptions) {
    this.#options = options;
    this.signal = options.signal ? AbortSignal.any([options.signal, this.#closed.signal]) : this.#closed.signal;
    this.threadId = options.threadId;
    this.cursor = options.afterSeq;
  }

  /** Waits for an update, and leaves it for `next`. */
  async peek(): Promise<void> {
    this.#peeked ??= await this.#receive();
  }

  /** Undefined at the end. */
  async next(): Promise<Update | undefined> {
    await this.peek();
    const update = this.#peeked;
    this.#peeked = undefined;
    return update;
  }

  /** Hangs up. A later `next` resumes from the cursor. */
  async release(): Promise<void> {
    const stream = this.#stream;
    this.#stream = undefined;
    await stream?.return();
  }

  close(): void {
    this.fail(new DOMException("the thread's stream is closed", "AbortError"));
  }

  /** Hangs up for good. The read that is open, and every later one, rejects with `error`. */
  fail(error: unknown): void {
    this.#closed.abort(error);
    void this.release();
  }

  async #receive(): Promise<Update | undefined> {
    const patience = new Patience(this.#options.retry, this.signal);
    while (!this.#isOver) {
      let output: proto.CommandOutput | undefined;
      try {
        this.#stream ??= this.#options.open(this.threadId, this.cursor, this.signal);
        const { done, value } = await this.#stream.next();
        if (done) {
          if (this.#options.follow) throw cutShort();
          this.#isOver = true;
        } else if (value.kind.case === "heartbeat") {
          patience.reset();
        } else if (value.kind.case === "delta") {
          const delta = this.#options.deltas && this.#deltas.trim(value.kind.value);
          if (delta) return { type: "delta", delta };
          patience.reset();
        } else if (value.kind.case === "commandOutput") {
          patience.reset();
          output = value.kind.value;
        } else if (value.kind.case === "event" && (await this.#admit(value.kind.value))) {
          this.#deltas.note(value.kind.value);
          return { type: "event", event: value.kind.value };
        }
      } catch (error) {
        this.#stream = undefined;
        await patience.waitToRetry(error);
      }
      // Out here, what it throws cannot pass for a lost connection.
      if (output) await this.#options.onCommandOutput?.(output);
    }
    return undefined;
  }

  /** Whether the event is new. An `ended` that is not new still ends the feed. */
  async #admit({ seq, runId, threadId, kind }: proto.Event): Promise<boolean> {
    this.threadId ||= threadId;
    if (threadId === this.threadId && kind.case === "ended") {
      this.ending = kind.value.result && { runId, result: kind.value.result };
      this.#isOver = true;
      await this.release();
    }
    if (seq <= this.cursor) return false;
    this.cursor = seq;
    return true;
  }
}
