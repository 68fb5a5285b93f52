import { printable } from "./printable.js";

/** gRPC's statuses, each at its number. */
export const CODES = [
  "OK",
  "CANCELLED",
  "UNKNOWN",
  "INVALID_ARGUMENT",
  "DEADLINE_EXCEEDED",
  "NOT_FOUND",
  "ALREADY_EXISTS",
  "PERMISSION_DENIED",
  "RESOURCE_EXHAUSTED",
  "FAILED_PRECONDITION",
  "ABORTED",
  "OUT_OF_RANGE",
  "UNIMPLEMENTED",
  "INTERNAL",
  "UNAVAILABLE",
  "DATA_LOSS",
  "UNAUTHENTICATED",
] as const;

export type Code = (typeof CODES)[number];

/** Why the server refused a call. The comments in the protos say which call gives which; more may be added. */
export type Reason =
  | "AMBIGUOUS_ROOT"
  | "APPROVAL_NOT_FOUND"
  | "APPROVAL_SETTLED"
  | "ARGUMENTS_NOT_EDITABLE"
  | "BAD_TOKEN"
  | "BUDGET_EXCEEDED"
  | "CALL_NOT_FOUND"
  | "CHECKS_CANNOT_RUN"
  | "CONVERSATION_BUSY"
  | "CONVERSATION_FULL"
  | "CONVERSATION_NOT_FOUND"
  | "CURSOR_AHEAD"
  | "FIELD_TOO_LARGE"
  | "FILES_ELSEWHERE"
  | "FILES_NOT_RECORDED"
  | "INBOX_FULL"
  | "INVALID_FIELD"
  | "ISSUER_UNAVAILABLE"
  | "NO_CHANGE"
  | "NOT_A_SUB_AGENT"
  | "NOT_A_TABLE"
  | "NOT_ACCEPTABLE"
  | "NOT_PERMITTED"
  | "NOT_REVERTIBLE"
  | "PARENT_NOT_DELEGATING"
  | "PROFILE_NOT_FOUND"
  | "PROMPT_NOT_RECORDED"
  | "QUESTION_NOT_FOUND"
  | "QUESTION_SETTLED"
  | "QUOTA_EXCEEDED"
  | "REQUEST_BUFFERS_FULL"
  | "REQUEST_ID_REUSED"
  | "REQUEST_TOO_LARGE"
  | "REVIEWER_NOT_STEERABLE"
  | "RUN_IS_CONTINUED"
  | "RUN_NOT_ENDED"
  | "RUN_NOT_FOUND"
  | "RUN_OWNED_ELSEWHERE"
  | "RUN_PARKED"
  | "SEQ_PAST_END"
  | "SHUTTING_DOWN"
  | "SOURCE_NOT_USABLE"
  | "STORE_DAMAGED"
  | "STORE_UNAVAILABLE"
  | "STREAM_BUFFERS_FULL"
  | "STREAM_STALLED"
  | "THREAD_ENDED"
  | "THREAD_NOT_FOUND"
  | "TOKEN_EXPIRED"
  | "TOO_MANY_RUNS"
  | "TOO_MANY_WATCHERS"
  | "UNKNOWN_WORKER"
  | "UNKNOWN_WORKSPACE"
  | "VALUE_NOT_FOUND"
  | "WORKER_MISMATCH"
  | (string & {});

/** What a status says besides its code and message. */
export interface Details {
  reason?: Reason | undefined;
  field?: string | undefined;
  retryAfterMs?: number | undefined;
  metadata?: Readonly<Record<string, string>> | undefined;
}

/** The server refused a call, or could not be reached. A run that fails is a `Result`, not an error. */
export class TenterError extends Error {
  override readonly name = "TenterError";
  /** The gRPC status, such as `NOT_FOUND`. */
  readonly code: Code;
  /** Unset if the error is the connection's and not the server's. */
  readonly reason: Reason | undefined;
  /** The field of the request that is at fault, such as `assignment.goal`. */
  readonly field: string | undefined;
  /** Set if the server says when to try again. For a quota, that may be weeks. */
  readonly retryAfterMs: number | undefined;
  /** The `ErrorInfo`'s metadata. For a quota: `per`, `value`, `limit` and, if it has one, `window`. */
  readonly metadata: Readonly<Record<string, string>>;

  constructor(code: Code, message: string, { reason, field, retryAfterMs, metadata }: Details = {}) {
    super(`${reason ?? code}: ${message}`);
    this.code = code;
    this.reason = reason;
    this.field = field;
    this.retryAfterMs = retryAfterMs;
    this.metadata = metadata ?? {};
    printable(this);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
