// The options of the client's calls. Those that start a thread are in requests.ts and fork.ts.
import type { Timestamp } from "@bufbuild/protobuf/wkt";

import type { LiveOptions } from "./feed.js";
import type * as proto from "./proto.js";

export interface PatienceOptions {
  /** How long a call keeps trying while the server is away. Default 60,000; 0 tries once. */
  patienceMs?: number;
}

export interface CallOptions {
  /** Rejects the call with the signal's reason. What the server has begun goes on. */
  signal?: AbortSignal | undefined;
}

export interface WatchOptions extends CallOptions, LiveOptions {
  /** The `seq` of the last event that you have seen. Default: none. */
  afterSeq?: bigint;
  /** If false, stops after the events that exist now. */
  follow?: boolean;
}

export interface GetRunOptions extends CallOptions {
  /** Reads only so many threads, the root first. Default: all. */
  maxThreads?: number;
}

export interface GetChangeOptions extends CallOptions {
  /** The patch leads to the thread's files at this event. The thread need not have ended. */
  atSeq?: bigint;
  /** With `atSeq`: leaves out what it had changed by this earlier event. */
  afterSeq?: bigint;
}

export interface GetTableOptions extends CallOptions {
  /** Reads only so many rows. Default: all. */
  maxRows?: number;
}

export interface ApproveOptions extends CallOptions {
  /** The model is told it. */
  reason?: string;
  /** Who decided, for the log. */
  approver?: string;
  /** For `approve`: replaces all the call's arguments. They must fit the tool's schema, and the model is told. */
  arguments?: object;
}

export interface ConversationCallOptions extends CallOptions {
  /** Whose conversation it is. Default: the caller's. */
  principal?: string;
}

export interface ListMessagesOptions extends ConversationCallOptions {
  newestFirst?: boolean;
  /** How many are fetched at a time. */
  pageSize?: number;
}

export interface ListConversationsOptions extends CallOptions {
  /** How many are fetched at a time. */
  pageSize?: number;
}

/** The run must match every filter that is set. */
export interface ListPendingOptions extends CallOptions {
  conversationId?: string;
  labels?: Record<string, string>;
  /** Only this principal's. Another's takes `see_all` or `control_all`. */
  principal?: string;
  /** How many are fetched at a time. */
  pageSize?: number;
}

/** A run must match every filter that is set. */
export interface RunFilters {
  state?: proto.RunState;
  labels?: Record<string, string>;
  sessionId?: string;
  /** The runs of all its branches. */
  conversationId?: string;
  /** Only runs in which a call waits for `approve`. */
  pendingApproval?: boolean;
  /** The root's profile. */
  profile?: string;
  /** Only runs that ended so. */
  outcome?: proto.Outcome;
  /** A run's whole `configHash`. */
  configHash?: string;
  /** Exclusive. To bound by another run, give its `spawnTime` as it is, since a `Date` holds only milliseconds. */
  spawnedAfter?: Date | Timestamp;
  /** Exclusive, as `spawnedAfter` is. */
  spawnedBefore?: Date | Timestamp;
  /** Only this principal's. Another's takes `see_all` or `control_all`. */
  principal?: string;
}

export interface ListRunsOptions extends CallOptions, RunFilters {
  /** How many are fetched at a time. */
  pageSize?: number;
}

/** A run must match the filters as it is after the change. So with `RunState.RUNNING`, no ending comes. */
export interface WatchRunsOptions extends CallOptions, RunFilters {}

/** Only runs that match every filter count. */
export interface GetUsageOptions extends CallOptions {
  /** The range is widened to whole hours. Default: from the beginning. */
  startTime?: Date | Timestamp;
  /** Default: no end. */
  endTime?: Date | Timestamp;
  /** With none, there are no `rows`. Usage must be kept by a label. */
  groupBy?: ("principal" | "profile" | "model" | "hour" | "day" | "month" | `label.${string}`)[];
  /** Another's takes the right `see_all` or `control_all`. */
  principal?: string;
  /** The root's. Usage must be kept by each key. */
  labels?: Record<string, string>;
  /** How many rows and quotas are fetched at a time. */
  pageSize?: number;
}
