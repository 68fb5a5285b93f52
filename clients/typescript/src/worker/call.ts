import { printable } from "../printable.js";
import type * as proto from "../proto.js";
import type { Message } from "../requests.js";
import type { Data } from "./data.js";

/** One piece of work. */
export interface Call {
  /** The same in every attempt, across restarts: a key for your own idempotence. */
  readonly id: string;
  /** From 1. */
  readonly attempt: number;
  readonly runId: string;
  readonly threadId: string;
  readonly path: string;
  readonly labels: Readonly<Record<string, string>>;
  /** Whose run it is. Unlike a label, no caller can choose it. Only a `Call` that you make yourself can lack it. */
  readonly principal?: string;
  /** When the server will cancel it. */
  readonly deadline: Date | undefined;
  readonly goal: string;
  /** By blackboard key. A tool has none. */
  readonly inputs: Readonly<Record<string, Data>>;
  /** Set if a person approved this call of a tool. It may be empty on a server that has no tokens. */
  readonly approver?: string | undefined;
  /** `traceparent` and `tracestate`, if the run is traced. It is also the active OpenTelemetry context. */
  readonly traceContext: Readonly<Record<string, string>>;
  /** Aborts when the call is cancelled, or its answer can no longer be delivered. Return or throw soon after. */
  readonly signal: AbortSignal;
  /**
   * Asks a model, at the run's expense. `key` names the question within this call: the same key gets the same
   * answer at no cost, also in a later attempt. Rejects with a `Failure` if the model or the budget refuses.
   */
  model(key: string, prompt: string | Message[], options?: ModelOptions): Promise<string>;
}

export interface ModelOptions {
  system?: string;
  /** An alias or a name. Default: the thread's model. */
  model?: string;
  temperature?: number;
  /** Asks for a JSON object. */
  json?: boolean;
}

/** An error in Tenter's own terms. Thrown from a call, it becomes the call's error unchanged. */
export class Failure extends Error {
  override readonly name = "Failure";

  constructor(
    /** Such as `budget`, `data` or `dependency`. */
    readonly category: string,
    readonly code: string,
    message: string,
    readonly details: proto.ErrorDetail[] = [],
  ) {
    super(message);
    printable(this);
  }
}
