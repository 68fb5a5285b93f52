import { randomUUID } from "node:crypto";

import type { DescMessage, DescMethod, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";

import { Channel, type Method } from "./channel.js";
import { type ConnectionOptions, Endpoint } from "./connection.js";
import { Conversation, type ConversationOptions } from "./conversation.js";
import { type Reason, TenterError } from "./errors.js";
import { Feed, isLive, type LiveOptions } from "./feed.js";
import { type ForkOptions, forkRequest, type RerunOptions, rerunRequest } from "./fork.js";
import { parseJson, stringifyJson } from "./json.js";
import type { OutputOptions, TypedResult } from "./output.js";
import { printable } from "./printable.js";
import type { Prompt } from "./prompt.js";
import * as proto from "./proto.js";
import {
  encodePolicy,
  encodeTime,
  type Policy,
  type SpawnOptions,
  spawnRequest,
  type StartOptions,
} from "./requests.js";
import { cutShort, isTransient, Patience, type RetryRules } from "./retry.js";
import { type CancelOptions, readResult, type Result, type SteerOptions, Thread } from "./thread.js";
import { decodeValue, type Value } from "./values.js";

const rpc = proto.AgentService.method;
/** These wake a sleeping run. They wait for room to do so, since a refusal would lose what a person has said. */
const WAKING = new Set<DescMethod>([rpc.steer, rpc.approve, rpc.answer, rpc.setPolicy]);

export interface ClientOptions extends ConnectionOptions {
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
export interface ListRunsOptions extends CallOptions {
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
  /** How many are fetched at a time. */
  pageSize?: number;
}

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

/** Calls a Tenter server. It connects on first use, and repeats calls that a lost connection cut off. */
export class Client implements Disposable {
  readonly #channel: Channel;
  readonly #rules: RetryRules;

  constructor({ patienceMs = 60_000, ...connection }: ClientOptions = {}) {
    if (!(patienceMs >= 0)) throw new RangeError("patienceMs must be 0 or more");
    const endpoint = new Endpoint(connection);
    this.#channel = new Channel(endpoint);
    this.#rules = { patienceMs, hasTokenSource: endpoint.hasTokenSource };
  }

  /** Starts a thread and waits for its result. */
  run<T>(goal: string, options: Omit<SpawnOptions, "deltas"> & OutputOptions<T>): Promise<TypedResult<T>>;
  run(goal: string, options?: Omit<SpawnOptions, "deltas">): Promise<Result>;
  async run(goal: string, options?: SpawnOptions): Promise<unknown> {
    const thread = await this.spawn(goal, options);
    try {
      return await thread.result();
    } finally {
      thread.close();
    }
  }

  /** Starts a thread, and resolves once it exists. Read the thread to its end, or close it. */
  spawn<T>(goal: string, options: SpawnOptions & OutputOptions<T>): Promise<Thread<TypedResult<T>>>;
  spawn(goal: string, options?: SpawnOptions): Promise<Thread>;
  async spawn(goal: string, options: SpawnOptions = {}): Promise<Thread<unknown>> {
    return this.#start(rpc.spawn, spawnRequest(goal, options), options);
  }

  /**
   * Starts a new run as another was at its event `atSeq`, under the config that this source began with. Its events
   * before `forked` are copies of the source's. Read the thread to its end, or close it.
   */
  fork<T>(runId: string, atSeq: bigint, options: ForkOptions & OutputOptions<T>): Promise<Thread<TypedResult<T>>>;
  fork(runId: string, atSeq: bigint, options?: ForkOptions): Promise<Thread>;
  async fork(runId: string, atSeq: bigint, options: ForkOptions = {}): Promise<Thread<unknown>> {
    return this.#start(rpc.fork, forkRequest(runId, atSeq, options), options);
  }

  /**
   * Runs another run's spawn again under today's config. A model call that this source made too gets the recorded
   * answer, which has no deltas. Read the thread to its end, or close it.
   */
  rerun<T>(runId: string, options: RerunOptions & OutputOptions<T>): Promise<Thread<TypedResult<T>>>;
  rerun(runId: string, options?: RerunOptions): Promise<Thread>;
  async rerun(runId: string, options: RerunOptions = {}): Promise<Thread<unknown>> {
    return this.#start(rpc.rerun, rerunRequest(runId, options), options);
  }

  /** The conversation that you name `id`, with defaults for its messages. The server makes it at the first. */
  conversation<T>(id: string, defaults: ConversationOptions & OutputOptions<T>): Conversation<TypedResult<T>>;
  conversation(id: string, defaults?: ConversationOptions): Conversation;
  conversation(id: string, defaults: ConversationOptions = {}): Conversation<unknown> {
    return new Conversation(this, id, defaults);
  }

  /** Follows a thread: its history, then live. Nothing is sent until it is read. */
  watch(threadId: string, options: WatchOptions = {}): Thread {
    const { afterSeq = 0n, follow = true, signal } = options;
    const deltas = isLive(options);
    const feed = new Feed({
      threadId,
      afterSeq,
      follow,
      retry: this.#rules,
      signal,
      deltas: options.deltas,
      onCommandOutput: options.onCommandOutput,
      open: (threadId, afterSeq, signal) =>
        this.#channel.stream(rpc.watch, { threadId, afterSeq, deltas, noFollow: !follow }, signal),
    });
    return new Thread(this, feed, { signal });
  }

  /** Sends a message to a thread. Resolves to true once a model has answered it, or false if the thread ends first. */
  steer(threadId: string, message: string, { interrupt, requestId, signal }: SteerOptions = {}): Promise<boolean> {
    const request = { requestId: requestId || randomUUID(), threadId, message, interrupt };
    return this.#command(rpc.steer, request, signal, ({ kind }) =>
      kind.case === "steerSettled" ? kind.value.delivered === true : undefined,
    );
  }

  /** Stops a thread and all below it, and resolves once they have stopped. A thread that has ended keeps its result. */
  async cancel(threadId: string, { reason, signal }: CancelOptions = {}): Promise<Result> {
    const ending = await this.#command(rpc.cancel, { threadId, reason }, signal, ({ kind, runId, threadId: ended }) =>
      kind.case === "ended" && ended === threadId
        ? kind.value.result && { runId, result: kind.value.result }
        : undefined,
    );
    return readResult(this, { ...ending, threadId }, signal);
  }

  /** Allows the tool call of an `approvalRequested` event. */
  approve(approvalId: string, options?: ApproveOptions): Promise<proto.ApprovalSettled> {
    return this.#settle(approvalId, proto.Decision.ALLOW, options);
  }

  /** Denies the tool call of an `approvalRequested` event. */
  deny(approvalId: string, options?: Omit<ApproveOptions, "arguments">): Promise<proto.ApprovalSettled> {
    return this.#settle(approvalId, proto.Decision.DENY, options);
  }

  /** Answers the question of a `questionAsked` event. */
  async answer(questionId: string, text: string, { signal }: CallOptions = {}): Promise<proto.QuestionAnswered> {
    return required((await this.#unary(rpc.answer, { questionId, text }, signal)).answered);
  }

  /** The approvals and questions that wait, the newest run's first. Pages are fetched as they are needed. */
  async *listPending({ signal, ...query }: ListPendingOptions = {}): AsyncGenerator<proto.Pending, void> {
    for await (const page of pages((pageToken) => this.#unary(rpc.listPending, { ...query, pageToken }, signal))) {
      yield* page.pending;
    }
  }

  /** Merges an ended run's change, named by `change.tree` of its result. Look at `state`: it may be in conflict. */
  async accept(runId: string, tree: string, { signal }: CallOptions = {}): Promise<proto.Change> {
    return required((await this.#unary(rpc.accept, { runId, tree }, signal)).change);
  }

  /**
   * Takes a run's merged change out of the folder again, and keeps the edits that were made there since. Look at
   * `state`: after a conflict it is still merged.
   */
  async revert(runId: string, { signal }: CallOptions = {}): Promise<proto.Change> {
    return required((await this.#unary(rpc.revert, { runId }, signal)).change);
  }

  /** Replaces the thread's own layer of policy, or removes it with `null`. Resolves to the `seq` of its event. */
  async setPolicy(threadId: string, policy: Policy | null, { signal }: CallOptions = {}): Promise<bigint> {
    const request = { threadId, policy: policy ? encodePolicy(policy) : undefined };
    return (await this.#unary(rpc.setPolicy, request, signal)).seq;
  }

  /** An ended thread's change, as a patch for `git apply`. */
  async getChange(threadId: string, { signal }: CallOptions = {}): Promise<Buffer> {
    return Buffer.concat((await this.#collect(rpc.getChange, { threadId }, signal)).map(({ patch }) => patch));
  }

  /** A run and all its threads. Watching after `lastSeq` misses nothing that the view lacks. */
  async getRun(
    runId: string,
    { signal }: CallOptions = {},
  ): Promise<{ run: proto.Run; threads: proto.Thread[]; lastSeq: bigint }> {
    let page = await this.#unary(rpc.getRun, { runId }, signal);
    const view = { run: required(page.run), threads: page.threads, lastSeq: page.lastSeq };
    while (page.nextPageToken) {
      page = await this.#unary(rpc.getRun, { runId, pageToken: page.nextPageToken }, signal);
      view.threads.push(...page.threads);
    }
    return printable(view);
  }

  /** Runs, newest first. Pages are fetched as they are needed. */
  async *listRuns({ signal, ...filters }: ListRunsOptions = {}): AsyncGenerator<proto.Run, void> {
    const query = {
      ...filters,
      spawnedAfter: encodeTime("spawnedAfter", filters.spawnedAfter),
      spawnedBefore: encodeTime("spawnedBefore", filters.spawnedBefore),
    };
    for await (const page of pages((pageToken) => this.#unary(rpc.listRuns, { ...query, pageToken }, signal))) {
      yield* page.runs;
    }
  }

  /** Deletes an ended or parked run and all that it stored. */
  async deleteRun(runId: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#delete(rpc.deleteRun, { runId }, "RUN_NOT_FOUND", signal);
  }

  /** Conversations, the one with the newest message first. Pages are fetched as they are needed. */
  async *listConversations({ signal, pageSize }: ListConversationsOptions = {}): AsyncGenerator<
    proto.Conversation,
    void
  > {
    const fetch = (pageToken: string) => this.#unary(rpc.listConversations, { pageSize, pageToken }, signal);
    for await (const page of pages(fetch)) yield* page.conversations;
  }

  /** A conversation in brief: its last run, and whether it is busy. */
  async getConversation(
    conversationId: string,
    { principal, signal }: ConversationCallOptions = {},
  ): Promise<proto.Conversation> {
    const request = { conversationId, principal, pageSize: 1 };
    return required((await this.#unary(rpc.getConversation, request, signal)).conversation);
  }

  /** The messages of a conversation's current branch, oldest first. Pages are fetched as they are needed. */
  async *listMessages(
    conversationId: string,
    { signal, ...query }: ListMessagesOptions = {},
  ): AsyncGenerator<proto.ConversationMessage, void> {
    const fetch = (pageToken: string) =>
      this.#unary(rpc.getConversation, { ...query, conversationId, pageToken }, signal);
    for await (const page of pages(fetch)) yield* page.messages;
  }

  /** Deletes every run of a conversation. All must have ended. */
  async deleteConversation(conversationId: string, { principal, signal }: ConversationCallOptions = {}): Promise<void> {
    await this.#delete(rpc.deleteConversation, { conversationId, principal }, "CONVERSATION_NOT_FOUND", signal);
  }

  /** The value under a blackboard key, or under the key of a reference in an event. */
  async getValue(runId: string, key: string, { signal }: CallOptions = {}): Promise<Value> {
    return decodeValue((await this.#collect(rpc.getValue, { runId, key }, signal)).map(({ piece }) => required(piece)));
  }

  /** The request of the `llmCall` event with this `seq`. */
  async getPrompt(runId: string, seq: bigint, { signal }: CallOptions = {}): Promise<Prompt> {
    const pieces = await this.#collect(rpc.getPrompt, { runId, call: seq }, signal);
    return parseJson(pieces.map(({ json }) => json).join("")) as unknown as Prompt;
  }

  /** A value from an event, made native. One that was too large for the event is fetched. */
  async resolve(value: proto.Value | undefined, options?: CallOptions): Promise<Value | undefined> {
    if (!value?.kind.case) return undefined;
    const { kind } = value;
    return kind.case === "reference" ? this.getValue(kind.value.runId, kind.value.key, options) : decodeValue([value]);
  }

  /** The profiles that a run can start at, and the default one, unless the config has several roots. */
  async listProfiles({ signal }: CallOptions = {}): Promise<{ profiles: proto.Profile[]; root: string | undefined }> {
    let page = await this.#unary(rpc.listProfiles, {}, signal);
    const { profiles, root } = page;
    while (page.nextPageToken) {
      page = await this.#unary(rpc.listProfiles, { pageToken: page.nextPageToken }, signal);
      profiles.push(...page.profiles);
    }
    return { profiles, root: root || undefined };
  }

  /** What runs have used, as a `total` and in `rows`, and what is left of the `quotas`. All pages are joined. */
  async getUsage({ signal, ...filters }: GetUsageOptions = {}): Promise<proto.GetUsageResponse> {
    const query = {
      ...filters,
      startTime: encodeTime("startTime", filters.startTime),
      endTime: encodeTime("endTime", filters.endTime),
    };
    const usage = await this.#unary(rpc.getUsage, query, signal);
    while (usage.nextPageToken) {
      const page = await this.#unary(rpc.getUsage, { ...query, pageToken: usage.nextPageToken }, signal);
      usage.rows.push(...page.rows);
      usage.quotas.push(...page.quotas);
      usage.nextPageToken = page.nextPageToken;
    }
    return usage;
  }

  /** Whom the token stands for, and its rights and scopes. */
  getCaller({ signal }: CallOptions = {}): Promise<proto.GetCallerResponse> {
    return this.#unary(rpc.getCaller, {}, signal);
  }

  /** Rejects open calls with an `AbortError`, and closes the connection. */
  close(): void {
    this.#channel.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** Sends a request that starts a thread, and waits for that thread's first event. */
  async #start<I extends DescMessage>(
    method: Method<I, typeof proto.UpdateSchema>,
    request: MessageShape<I> & { deltas: boolean; cancelOnDisconnect: boolean },
    options: StartOptions,
  ): Promise<Thread<unknown>> {
    const { deltas, cancelOnDisconnect } = request;
    const feed = new Feed({
      threadId: "",
      afterSeq: 0n,
      follow: true,
      retry: this.#rules,
      signal: options.signal,
      deltas: options.deltas,
      onCommandOutput: options.onCommandOutput,
      // A Watch cannot ask for `cancelOnDisconnect`, so then the request is repeated and the feed drops what it replays.
      open: (threadId, afterSeq, signal) =>
        threadId && !cancelOnDisconnect
          ? this.#channel.stream(rpc.watch, { threadId, afterSeq, deltas }, signal)
          : this.#channel.stream(method, request, signal),
    });
    await feed.peek();
    return new Thread(this, feed, options);
  }

  async #settle(approvalId: string, decision: proto.Decision, options: ApproveOptions = {}) {
    const { reason, approver, signal } = options;
    const edited = options.arguments === undefined ? undefined : stringifyJson(options.arguments);
    const request = { approvalId, decision, reason, approver, arguments: edited };
    return required((await this.#unary(rpc.approve, request, signal)).settled);
  }

  async #delete<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    notFound: Reason,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    let wasCutOff = false;
    await this.#retry(method, signal, async () => {
      try {
        await toArray(this.#channel.stream(method, request, signal));
      } catch (error) {
        // An attempt whose answer was lost may have deleted it.
        wasCutOff ||= isTransient(error);
        if (!(wasCutOff && error instanceof TenterError && error.reason === notFound)) throw error;
      }
    });
  }

  /** Sends a command until `find` makes something of one of its events. */
  #command<I extends DescMessage, T>(
    method: Method<I, typeof proto.UpdateSchema>,
    request: MessageInitShape<I>,
    signal: AbortSignal | undefined,
    find: (event: proto.Event) => T | undefined,
  ): Promise<T> {
    return this.#retry(method, signal, async (patience) => {
      for await (const { kind } of this.#channel.stream(method, request, signal)) {
        if (kind.case === "heartbeat") patience.renew();
        const found = kind.case === "event" ? find(kind.value) : undefined;
        if (found !== undefined) return found;
      }
      throw cutShort();
    });
  }

  async #unary<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> {
    return required((await this.#collect(method, request, signal))[0]);
  }

  /** All responses of one attempt, so that pieces of two are never mixed. */
  #collect<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>[]> {
    return this.#retry(method, signal, () => toArray(this.#channel.stream(method, request, signal)));
  }

  async #retry<T>(
    method: DescMethod,
    signal: AbortSignal | undefined,
    attempt: (patience: Patience) => Promise<T>,
  ): Promise<T> {
    const patience = new Patience({ ...this.#rules, waitsForRoom: WAKING.has(method) }, signal);
    for (;;) {
      try {
        return await attempt(patience);
      } catch (error) {
        await patience.endure(error);
      }
    }
  }
}

async function* pages<Page extends { nextPageToken: string }>(
  fetch: (pageToken: string) => Promise<Page>,
): AsyncGenerator<Page, void> {
  let pageToken = "";
  do {
    const page = await fetch(pageToken);
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken);
}

async function toArray<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

function required<T>(part: T | undefined): T {
  if (part === undefined) throw new TenterError("INTERNAL", "the server's answer is incomplete");
  return part;
}
