import { create, type DescMessage, type MessageShape } from "@bufbuild/protobuf";

import { joinBytes } from "./bytes.js";
import type { Channel, Method } from "./channel.js";
import { Conversation, type ConversationOptions } from "./conversation.js";
import { Feed, wantsLiveOutput } from "./feed.js";
import { type ForkOptions, forkRequest, type RerunOptions, rerunRequest } from "./fork.js";
import { parseJson, stringifyJson } from "./json.js";
import type {
  ApproveOptions,
  CallOptions,
  ConversationCallOptions,
  GetChangeOptions,
  GetRunOptions,
  GetTableOptions,
  GetUsageOptions,
  ListConversationsOptions,
  ListMessagesOptions,
  ListPendingOptions,
  ListRunsOptions,
  WatchOptions,
  WatchRunsOptions,
} from "./options.js";
import type { OutputOptions, TypedResult } from "./output.js";
import { atLeastOne, joinPages, pages } from "./pages.js";
import { printable } from "./printable.js";
import type { Prompt } from "./prompt.js";
import * as proto from "./proto.js";
import { Requester, required } from "./requester.js";
import {
  encodeFilters,
  encodePolicy,
  encodeTime,
  type Policy,
  type SpawnOptions,
  spawnRequest,
  type StartOptions,
} from "./requests.js";
import { RunChanges } from "./run-changes.js";
import { type CancelOptions, readResult, type Result, type SteerOptions, Thread } from "./thread.js";
import { randomUuid } from "./uuid.js";
import { decodeValue, type Value } from "./values.js";

const rpc = proto.AgentService.method;

/** What `listProfiles` gives. It always sets the last two. */
export interface Profiles {
  profiles: proto.Profile[];
  /** Where a run starts by default. Unset if the config has several roots. */
  root: string | undefined;
  /** The names that the caller may give as `workspaceRoots`. */
  workspaces?: string[];
  /** The aliases that the caller may give as `model`. */
  models?: string[];
}

/** Every call of the service, over any channel. The `Client` of Node and that of the web each bring their own. */
export abstract class BaseClient implements Disposable {
  readonly #requester: Requester;

  /** The channel is opened last, so that a bad option leaves none open. */
  protected constructor(open: () => Channel, patienceMs = 60_000) {
    if (!(patienceMs >= 0)) throw new RangeError("patienceMs must be 0 or more");
    this.#requester = new Requester(open(), patienceMs);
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
    const deltas = wantsLiveOutput(options);
    const feed = new Feed({
      threadId,
      afterSeq,
      follow,
      retry: this.#requester.rules,
      signal,
      deltas: options.deltas,
      onCommandOutput: options.onCommandOutput,
      open: (threadId, afterSeq, signal) =>
        this.#requester.channel.stream(rpc.watch, { threadId, afterSeq, deltas, noFollow: !follow }, signal),
    });
    return new Thread(this, feed, { signal });
  }

  /** Sends a message to a thread. Resolves to true once a model has answered it, or false if the thread ends first. */
  steer(threadId: string, message: string, options: SteerOptions = {}): Promise<boolean> {
    const { interrupt, requestId, onSteered, signal } = options;
    const request = { requestId: requestId || randomUuid(), threadId, message, interrupt };
    return this.#requester.command(rpc.steer, request, signal, ({ kind }) => {
      if (kind.case === "steered") onSteered?.();
      return kind.case === "steerSettled" ? kind.value.delivered === true : undefined;
    });
  }

  /** Stops a thread and all below it, and resolves once they have stopped. A thread that has ended keeps its result. */
  async cancel(threadId: string, { reason, signal }: CancelOptions = {}): Promise<Result> {
    const ending = await this.#requester.command(
      rpc.cancel,
      { threadId, reason },
      signal,
      ({ kind, runId, threadId: ended }) =>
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
  async answer(questionId: string, text: string, { signal }: CallOptions = {}): Promise<proto.QuestionSettled> {
    return required((await this.#requester.unary(rpc.answer, { questionId, text }, signal)).settled);
  }

  /** The approvals and questions that wait, the newest run's first. Pages are fetched as they are needed. */
  async *listPending({ signal, ...query }: ListPendingOptions = {}): AsyncGenerator<proto.Pending, void> {
    for await (const page of pages((pageToken) =>
      this.#requester.unary(rpc.listPending, { ...query, pageToken }, signal),
    )) {
      yield* page.pending;
    }
  }

  /** Merges an ended run's change, named by `change.tree` of its result. Look at `state`: it may be in conflict. */
  async accept(runId: string, tree: string, { signal }: CallOptions = {}): Promise<proto.Change> {
    return required((await this.#requester.unary(rpc.accept, { runId, tree }, signal)).change);
  }

  /**
   * Takes a run's merged change out of the folder again, and keeps the edits that were made there since. Look at
   * `state`: after a conflict it is still merged.
   */
  async revert(runId: string, { signal }: CallOptions = {}): Promise<proto.Change> {
    return required((await this.#requester.unary(rpc.revert, { runId }, signal)).change);
  }

  /** Replaces the thread's own layer of policy, or removes it with `null`. Resolves to the `seq` of its event. */
  async setPolicy(threadId: string, policy: Policy | null, { signal }: CallOptions = {}): Promise<bigint> {
    const request = { threadId, policy: policy ? encodePolicy(policy) : undefined };
    return (await this.#requester.unary(rpc.setPolicy, request, signal)).seq;
  }

  /** An ended thread's change, or with `atSeq` any thread's up to that event, as a patch for `git apply`. */
  async getChange(threadId: string, { atSeq, afterSeq, signal }: GetChangeOptions = {}): Promise<Uint8Array> {
    const pieces = await this.#requester.collect(rpc.getChange, { threadId, atSeq, afterSeq }, signal);
    return joinBytes(pieces.map(({ patch }) => patch));
  }

  /** A run and its threads. Watching after `lastSeq` misses nothing that the view lacks. */
  async getRun(
    runId: string,
    { maxThreads = Infinity, signal }: GetRunOptions = {},
  ): Promise<{ run: proto.Run; threads: proto.Thread[]; lastSeq: bigint }> {
    const page = await joinPages(
      (paging) => this.#requester.unary(rpc.getRun, { runId, ...paging }, signal),
      ({ threads }) => threads,
      atLeastOne("maxThreads", maxThreads),
    );
    const view = { run: required(page.run), threads: page.threads, lastSeq: page.lastSeq };
    return printable(view);
  }

  /** Runs, newest first. Pages are fetched as they are needed. */
  async *listRuns({ signal, ...filters }: ListRunsOptions = {}): AsyncGenerator<proto.Run, void> {
    const query = encodeFilters(filters);
    for await (const page of pages((pageToken) =>
      this.#requester.unary(rpc.listRuns, { ...query, pageToken }, signal),
    )) {
      yield* page.runs;
    }
  }

  /**
   * Gives a run each time that one is spawned, starts, begins or ceases to wait for a person, or ends. It resolves once
   * no later change can be missed, so call `listRuns` next for the past. If the loop rejects, do both again.
   */
  async watchRuns({ signal, ...filters }: WatchRunsOptions = {}): Promise<RunChanges> {
    return RunChanges.open(this.#requester, create(proto.WatchRunsRequestSchema, encodeFilters(filters)), signal);
  }

  /** Deletes an ended or parked run and all that it stored. */
  async deleteRun(runId: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#requester.delete(rpc.deleteRun, { runId }, "RUN_NOT_FOUND", signal);
  }

  /** Conversations, the one with the newest message first. Pages are fetched as they are needed. */
  async *listConversations({ signal, pageSize }: ListConversationsOptions = {}): AsyncGenerator<
    proto.Conversation,
    void
  > {
    const fetch = (pageToken: string) => this.#requester.unary(rpc.listConversations, { pageSize, pageToken }, signal);
    for await (const page of pages(fetch)) yield* page.conversations;
  }

  /** A conversation in brief: its last run, and whether it is busy. */
  async getConversation(
    conversationId: string,
    { principal, signal }: ConversationCallOptions = {},
  ): Promise<proto.Conversation> {
    const request = { conversationId, principal, pageSize: 1 };
    return required((await this.#requester.unary(rpc.getConversation, request, signal)).conversation);
  }

  /** The messages of a conversation's current branch, oldest first. Pages are fetched as they are needed. */
  async *listMessages(
    conversationId: string,
    { signal, ...query }: ListMessagesOptions = {},
  ): AsyncGenerator<proto.ConversationMessage, void> {
    const fetch = (pageToken: string) =>
      this.#requester.unary(rpc.getConversation, { ...query, conversationId, pageToken }, signal);
    for await (const page of pages(fetch)) yield* page.messages;
  }

  /** Deletes every run of a conversation. All must have ended. */
  async deleteConversation(conversationId: string, { principal, signal }: ConversationCallOptions = {}): Promise<void> {
    await this.#requester.delete(
      rpc.deleteConversation,
      { conversationId, principal },
      "CONVERSATION_NOT_FOUND",
      signal,
    );
  }

  /** The value under a blackboard key, or under the key of a reference in an event. */
  async getValue(runId: string, key: string, { signal }: CallOptions = {}): Promise<Value> {
    return decodeValue(
      (await this.#requester.collect(rpc.getValue, { runId, key }, signal)).map(({ piece }) => required(piece)),
    );
  }

  /** A stored table's columns and rows, as the server reads them from its file. `key` is as for `getValue`. */
  async getTable(
    runId: string,
    key: string,
    { maxRows = Infinity, signal }: GetTableOptions = {},
  ): Promise<proto.GetTableResponse> {
    return joinPages(
      (paging) => this.#requester.unary(rpc.getTable, { runId, key, ...paging }, signal),
      ({ rows }) => rows,
      atLeastOne("maxRows", maxRows),
    );
  }

  /** The request of the `llmCall` event with this `seq`. */
  async getPrompt(runId: string, seq: bigint, { signal }: CallOptions = {}): Promise<Prompt> {
    const pieces = await this.#requester.collect(rpc.getPrompt, { runId, call: seq }, signal);
    return parseJson(pieces.map(({ json }) => json).join("")) as unknown as Prompt;
  }

  /** A value from an event, made native. One that was too large for the event is fetched. */
  async resolve(value: proto.Value | undefined, options?: CallOptions): Promise<Value | undefined> {
    if (!value?.kind.case) return undefined;
    const { kind } = value;
    return kind.case === "reference" ? this.getValue(kind.value.runId, kind.value.key, options) : decodeValue([value]);
  }

  /** The profiles that a run can start at, and what else the caller may start one with. */
  async listProfiles({ signal }: CallOptions = {}): Promise<Profiles> {
    let page = await this.#requester.unary(rpc.listProfiles, {}, signal);
    const { profiles, root, workspaces, models } = page;
    while (page.nextPageToken) {
      page = await this.#requester.unary(rpc.listProfiles, { pageToken: page.nextPageToken }, signal);
      profiles.push(...page.profiles);
    }
    return { profiles, root: root || undefined, workspaces, models };
  }

  /** What runs have used, as a `total` and in `rows`, and what is left of the `quotas`. All pages are joined. */
  async getUsage({ signal, ...filters }: GetUsageOptions = {}): Promise<proto.GetUsageResponse> {
    const query = {
      ...filters,
      startTime: encodeTime("startTime", filters.startTime),
      endTime: encodeTime("endTime", filters.endTime),
    };
    const usage = await this.#requester.unary(rpc.getUsage, query, signal);
    while (usage.nextPageToken) {
      const page = await this.#requester.unary(rpc.getUsage, { ...query, pageToken: usage.nextPageToken }, signal);
      usage.rows.push(...page.rows);
      usage.quotas.push(...page.quotas);
      usage.nextPageToken = page.nextPageToken;
    }
    return usage;
  }

  /** Whom the token stands for, and its rights and scopes. */
  getCaller({ signal }: CallOptions = {}): Promise<proto.GetCallerResponse> {
    return this.#requester.unary(rpc.getCaller, {}, signal);
  }

  /** Rejects open calls with an `AbortError`, and closes the connection. */
  close(): void {
    this.#requester.channel.close();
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
      retry: this.#requester.rules,
      signal: options.signal,
      deltas: options.deltas,
      onCommandOutput: options.onCommandOutput,
      // A Watch cannot ask for `cancelOnDisconnect`, so then the request is repeated and the feed drops what it replays.
      open: (threadId, afterSeq, signal) =>
        threadId && !cancelOnDisconnect
          ? this.#requester.channel.stream(rpc.watch, { threadId, afterSeq, deltas }, signal)
          : this.#requester.channel.stream(method, request, signal),
    });
    await feed.peek();
    return new Thread(this, feed, options);
  }

  async #settle(approvalId: string, decision: proto.Decision, options: ApproveOptions = {}) {
    const { reason, approver, signal } = options;
    const edited = options.arguments === undefined ? undefined : stringifyJson(options.arguments);
    const request = { approvalId, decision, reason, approver, arguments: edited };
    return required((await this.#requester.unary(rpc.approve, request, signal)).settled);
  }
}
