import { AnswerText } from "./answer.js";
import type { BaseClient } from "./client.js";
import type { Update } from "./feed.js";
import { stringifyJson } from "./json.js";
import { Media } from "./media.js";
import { TableFile } from "./table.js";
import type { CancelOptions, Result, SteerOptions, Thread } from "./thread.js";

/**
 * The run that one message began. Iterate over it for the text that is meant for the user, one reader at a time. After
 * a loop that is left early, the next one goes on from there.
 */
export class Reply<R = Result> implements AsyncIterable<string>, Disposable {
  readonly #client: BaseClient;
  readonly #thread: Thread<R>;
  readonly #isTyped: boolean;
  readonly #signal: AbortSignal | undefined;
  readonly #text = new AnswerText();

  /** Use `Conversation.send`. */
  constructor(client: BaseClient, thread: Thread<R>, isTyped: boolean, signal: AbortSignal | undefined) {
    this.#client = client;
    this.#thread = thread;
    this.#isTyped = isTyped;
    this.#signal = signal;
  }

  get runId(): string {
    return this.#thread.id;
  }

  /** A run that fails just ends the loop, so look at `result`. */
  async *[Symbol.asyncIterator](): AsyncGenerator<string, void> {
    for await (const update of this.#thread) {
      const text = await this.#read(update);
      if (text) yield text;
    }
  }

  /** Skips the remaining text, and waits for the end. It resolves whatever the outcome, so look at `ok`. */
  result(): Promise<R> {
    return this.#thread.result();
  }

  /** See `Client.steer`. */
  steer(message: string, options?: SteerOptions): Promise<boolean> {
    return this.#thread.steer(message, options);
  }

  /** See `Client.cancel`. */
  cancel(options?: CancelOptions): Promise<Result> {
    return this.#thread.cancel(options);
  }

  /** See `Thread.close`. */
  close(): void {
    this.#thread.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  async #read(update: Update): Promise<string> {
    if (update.type === "delta") return this.#text.delta(update.delta);
    const { kind, threadId } = update.event;
    if (kind.case === "ended" && threadId === this.runId) {
      const output = kind.value.result?.output;
      const isJson = output?.kind.case === "json";
      const value = await this.#client.resolve(output, { signal: this.#signal });
      if (value === undefined || value instanceof Media || value instanceof TableFile) return "";
      const isText = typeof value === "string" && !isJson;
      return this.#text.end(isText ? value : stringifyJson(value), !isText);
    }
    if (kind.case === "llmResult" && this.#text.follows(kind.value.call) && !kind.value.error) {
      const text = await this.#client.resolve(kind.value.text, { signal: this.#signal });
      return this.#text.result(threadId, typeof text === "string" ? text : "");
    }
    // A model may take several tries to fit a schema, and only the last is the answer.
    if (!this.#isTyped) this.#text.note(update.event);
    return "";
  }
}
