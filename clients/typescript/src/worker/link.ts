import { messageOf, type Reason, TenterError } from "../errors.js";
import { GrpcChannel } from "../node/channel.js";
import type { Endpoint } from "../node/endpoint.js";
import * as proto from "../proto.js";
import { Backoff, cutShort, hasExpired, Renewals } from "../retry.js";
import { pause } from "../sleep.js";
import { Attempt, type Send } from "./attempt.js";
import type { Offers } from "./offers.js";

/** `console`, pino and winston all fit. */
export interface Logger {
  info(message: string): void;
  warn(message: string): void;
}

/** Trying again cannot mend these. */
const FATAL = new Set<Reason | undefined>(["UNKNOWN_WORKER", "INVALID_FIELD", "BAD_TOKEN", "NOT_PERMITTED"]);
const ATTACH_WAIT_MS = 20_000;

/** Keeps a worker attached to one address, until it is drained or stopped. */
export class Link {
  readonly #address: string;
  readonly #channel: GrpcChannel;
  readonly #offers: Offers;
  readonly #logger: Logger;
  readonly #backoff = new Backoff();
  readonly #renewals: Renewals;
  readonly #leaving = new AbortController();
  /** Code that has not returned yet, including that of streams that broke. */
  readonly #running = new Set<Promise<void>>();
  #stream: { send: Send; hangUp: AbortController; isAttached: boolean } | undefined;
  #lastComplaint = "";

  constructor(endpoint: Endpoint, address: string, offers: Offers, logger: Logger) {
    this.#address = `${address} port ${endpoint.port}`;
    this.#channel = new GrpcChannel(endpoint, address);
    this.#renewals = new Renewals(endpoint.token.hasSource);
    this.#offers = offers;
    this.#logger = logger;
  }

  /** Settles once all its calls have returned. Rejects if the server will never admit the worker. */
  async run(): Promise<void> {
    try {
      while (!this.#leaving.signal.aborted) {
        const error = await this.#attach().catch((error: unknown) => error);
        await pause(this.#pauseAfter(error), this.#leaving.signal);
      }
    } finally {
      this.#channel.close();
      await Promise.all(this.#running);
    }
  }

  drain(): void {
    if (this.#leaving.signal.aborted) return;
    this.#leaving.abort();
    // Once connected, the server may have assigned a call even though its `attached` is still on the way.
    if (this.#stream?.isAttached || this.#channel.isConnected)
      this.#stream?.send({ kind: { case: "drain", value: {} } });
    else this.stop();
  }

  stop(): void {
    this.#leaving.abort();
    this.#stream?.hangUp.abort();
  }

  /** Serves one stream to its end. */
  async #attach(): Promise<never> {
    const headers = await this.#channel.headers(this.#leaving.signal);
    this.#leaving.signal.throwIfAborted();
    const hangUp = new AbortController();
    const announce = { kind: { case: "announce", value: this.#offers.announcement } } as const;
    const { send, responses } = this.#channel.duplex(
      proto.WorkerService.method.attach,
      announce,
      headers,
      hangUp.signal,
    );
    const stream = (this.#stream = { send, hangUp, isAttached: false as boolean });
    const timer = setTimeout(() => hangUp.abort(new Error("the server did not answer")), ATTACH_WAIT_MS);
    const open = new Map<string, Attempt>();
    try {
      for await (const { kind } of responses) {
        switch (kind.case) {
          case "attached":
            clearTimeout(timer);
            stream.isAttached = true;
            this.#backoff.reset();
            this.#renewals.reset();
            this.#lastComplaint = "";
            this.#logger.info(`attached to ${this.#address}`);
            break;
          case "call":
            this.#begin(kind.value, send, open);
            break;
          case "cancel":
            open.get(nameOf(kind.value))?.stop("the call was cancelled");
            break;
          case "modelReply":
            open.get(nameOf(kind.value))?.hear(kind.value);
            break;
          case "drain":
            this.#logger.info(`the server at ${this.#address} is shutting down`);
            break;
          case "notice":
            this.#logger.warn(`${kind.value.reason}: ${kind.value.message}`);
            break;
        }
      }
      throw cutShort();
    } finally {
      clearTimeout(timer);
      this.#stream = undefined;
      for (const attempt of open.values()) attempt.stop("the worker's stream has ended");
    }
  }

  #begin(call: proto.Call, send: Send, open: Map<string, Attempt>): void {
    const attempt = new Attempt(call, send);
    open.set(nameOf(call), attempt);
    const running = attempt
      .run(this.#offers)
      .catch((error: unknown) => this.#logger.warn(`cannot answer the call ${call.callId}: ${messageOf(error)}`))
      .finally(() => {
        open.delete(nameOf(call));
        this.#running.delete(running);
      });
    this.#running.add(running);
  }

  /** Throws an error that trying again cannot mend. */
  #pauseAfter(error: unknown): number {
    if (hasExpired(error)) {
      const pauseMs = this.#renewals.next(error);
      this.#logger.info(`the token for ${this.#address} has expired; attaching with a new one`);
      return pauseMs;
    }
    if (error instanceof TenterError && FATAL.has(error.reason)) throw error;
    this.#complain(error);
    return this.#backoff.next();
  }

  /** Logs a trouble once, however long it lasts. */
  #complain(error: unknown): void {
    // gRPC puts the time into its messages, so those of one trouble differ.
    const complaint = messageOf(error).replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, "");
    if (this.#leaving.signal.aborted || complaint === this.#lastComplaint) return;
    this.#lastComplaint = complaint;
    this.#logger.warn(`not attached to ${this.#address}, and trying again: ${messageOf(error)}`);
  }
}

function nameOf({ callId, attempt }: { callId: string; attempt: number }): string {
  return `${attempt} ${callId}`;
}
