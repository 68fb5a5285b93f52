import { TenterError } from "./errors.js";
import { sleep } from "./sleep.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2_000;
const RENEWALS = 3;
/** What a reset stream, or a proxy that lost the server or tired of the call, looks like. */
const BROKEN = new Set<TenterError["code"]>(["CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL", "UNKNOWN"]);

/** Pauses that double, with jitter so that clients do not all return at once. */
export class Backoff {
  #pauseMs = FIRST_PAUSE_MS;

  next(): number {
    const pauseMs = this.#pauseMs;
    this.#pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
    return pauseMs * (0.5 + Math.random() / 2);
  }

  reset(): void {
    this.#pauseMs = FIRST_PAUSE_MS;
  }
}

/** Counts the expiries since a token last worked, so that a function which has no fresh one is given up on. */
export class Renewals {
  readonly #limit: number;
  #count = 0;

  constructor(hasTokenSource: boolean) {
    this.#limit = hasTokenSource ? RENEWALS : 0;
  }

  /** The pause before the try with a new token. Throws `expiry` if there will be none. */
  next(expiry: unknown): number {
    if (this.#count === this.#limit) throw expiry;
    return ++this.#count * FIRST_PAUSE_MS;
  }

  reset(): void {
    this.#count = 0;
  }
}

export interface RetryRules {
  patienceMs: number;
  hasTokenSource: boolean;
  /** Also tries again while there is no room to wake a sleeping run. */
  waitsForRoom?: boolean;
}

/** Decides whether a failed call is made again: for `patienceMs` from the first of a row of failures. */
export class Patience {
  readonly #backoff = new Backoff();
  readonly #renewals: Renewals;
  #giveUpAt: number | undefined;

  constructor(
    private readonly rules: RetryRules,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.#renewals = new Renewals(rules.hasTokenSource);
  }

  /** Resolves when it is time to try again, or throws `error`. */
  async waitToRetry(error: unknown): Promise<void> {
    if (hasExpired(error)) {
      this.#giveUpAt = undefined;
      return sleep(this.#renewals.next(error), this.signal);
    }
    this.#giveUpAt ??= performance.now() + this.rules.patienceMs;
    const leftMs = this.#giveUpAt - performance.now();
    const lacksRoom = this.rules.waitsForRoom && error instanceof TenterError && error.reason === "TOO_MANY_RUNS";
    if (!(lacksRoom || isTransient(error)) || leftMs <= 0) throw error;
    const askedMs = lacksRoom ? (error.retryAfterMs ?? 0) : 0;
    await sleep(Math.min(Math.max(this.#backoff.next(), askedMs), leftMs), this.signal);
  }

  /** Notes that the server has answered, so that the next failure is the first of a row. */
  reset(): void {
    this.#giveUpAt = undefined;
    this.#backoff.reset();
    this.#renewals.reset();
  }
}

export function hasExpired(error: unknown): boolean {
  return error instanceof TenterError && error.reason === "TOKEN_EXPIRED";
}

/** Whether the same call may well work in a moment. The client repeats such calls for `patienceMs`. */
export function isTransient(error: unknown): boolean {
  // The server's own refusals always have a reason.
  return error instanceof TenterError && (error.code === "UNAVAILABLE" || (!error.reason && BROKEN.has(error.code)));
}

/** For a stream that closed OK before its last message, as a proxy that shuts down may make it. */
export function cutShort(): TenterError {
  return new TenterError("UNAVAILABLE", "the stream closed before its last message");
}
