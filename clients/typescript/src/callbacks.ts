// Puts a run's questions and approval requests to the caller's code, and sends back what it says.
import { timestampDate } from "@bufbuild/protobuf/wkt";

import type { BaseClient } from "./client.js";
import { TenterError } from "./errors.js";
import type { Feed } from "./feed.js";
import { type JsonValue, parseJson } from "./json.js";
import type * as proto from "./proto.js";

interface PendingRequest {
  readonly id: string;
  readonly runId: string;
  /** The thread that waits, at any depth. */
  readonly threadId: string;
  readonly path: string;
  readonly expireTime: Date | undefined;
  /** Aborts once the request is settled or the thread is closed. What you return or throw after that is ignored. */
  readonly signal: AbortSignal;
}

/** A model's call of `ask_user`. */
export interface Question extends PendingRequest {
  readonly text: string;
  /** Answers that the model suggests. Yours need not be one of them. */
  readonly options: string[];
}

/** A tool call that waits to be allowed. */
export interface Approval extends PendingRequest {
  readonly tool: string;
  /** In full, however large. */
  readonly arguments: Record<string, JsonValue>;
  /** Messages that the model had not read when it made the call, and that the approver should. */
  readonly unreadSteers: string[];
}

/** `true` allows a call as it is. `arguments` replaces all of the model's. The model is told `reason`. */
export type Decision =
  | boolean
  | { allow: true; arguments?: object; reason?: string; approver?: string }
  | { allow: false; reason?: string; approver?: string };

/** They are called while the thread is being read, and several calls may be open at once. */
export interface Callbacks {
  /** Gives the answer to a question. Having it makes a spawned run `interactive`. */
  onQuestion?: (question: Question) => string | Promise<string>;
  onApproval?: (approval: Approval) => Decision | Promise<Decision>;
}

/** Runs the callbacks of one feed beside its reader, and fails the feed with the first error. */
export class Responder {
  readonly #client: BaseClient;
  readonly #feed: Feed;
  readonly #callbacks: Callbacks;
  /** By the id of the question or approval. */
  readonly #open = new Map<string, AbortController>();
  /** The last event that a fork copied from its source. */
  #sourceSeq = 0n;

  constructor(client: BaseClient, feed: Feed, { onQuestion, onApproval }: Callbacks) {
    this.#client = client;
    this.#feed = feed;
    this.#callbacks = { onQuestion, onApproval };
  }

  hear(event: proto.Event): void {
    const { kind, seq } = event;
    if (kind.case === "spawned") this.#sourceSeq ||= kind.value.sourceSeq;
    // A copied request is history. If it is still needed, the server asks again under a new id.
    if (seq <= this.#sourceSeq) return;
    const { onQuestion, onApproval } = this.#callbacks;
    if (kind.case === "questionAsked" && onQuestion) {
      const { questionId, question: text, options } = kind.value;
      void this.#respond(event, questionId, kind.value, async (request) => {
        const answer: unknown = await onQuestion({ ...request, text, options });
        if (typeof answer !== "string") throw new TypeError("onQuestion must return a string");
        await this.#client.answer(questionId, answer, { signal: request.signal });
      });
    } else if (kind.case === "approvalRequested" && onApproval) {
      const { approvalId, tool } = kind.value;
      void this.#respond(event, approvalId, kind.value, async (request, thread) => {
        const unreadSteers = thread.unreadSteers.map(({ message }) => message);
        const whole = await this.#wholeArguments(request, kind.value);
        request.signal.throwIfAborted();
        await this.#decide(request, await onApproval({ ...request, tool, arguments: whole, unreadSteers }));
      });
    } else if (kind.case === "questionSettled" || kind.case === "approvalSettled") {
      const id = kind.case === "questionSettled" ? kind.value.questionId : kind.value.approvalId;
      this.#open.get(id)?.abort(new DOMException("the request is settled", "AbortError"));
      this.#open.delete(id);
    }
  }

  async #respond(
    { runId, threadId, path }: proto.Event,
    id: string,
    { expireTime }: proto.QuestionAsked | proto.ApprovalRequested,
    ask: (request: PendingRequest, thread: proto.Thread) => Promise<void>,
  ): Promise<void> {
    const settled = new AbortController();
    this.#open.set(id, settled);
    const signal = AbortSignal.any([settled.signal, this.#feed.signal]);
    const request = { id, runId, threadId, path, expireTime: expireTime && timestampDate(expireTime), signal };
    try {
      const thread = await this.#waitingThread(request);
      if (thread) await ask(request, thread);
    } catch (error) {
      const isLate = error instanceof TenterError && /^(APPROVAL|QUESTION)_SETTLED$/.test(error.reason ?? "");
      if (!isLate && !signal.aborted) this.#feed.fail(error);
    }
  }

  /** Undefined if the request is settled. The stream cannot tell, since that event may be still to come in a replay. */
  async #waitingThread({ id, runId, signal }: PendingRequest): Promise<proto.Thread | undefined> {
    const { threads } = await this.#client.getRun(runId, { signal });
    signal.throwIfAborted();
    return threads.find(
      ({ approvals, questions }) =>
        approvals.some(({ approvalId }) => approvalId === id) || questions.some(({ questionId }) => questionId === id),
    );
  }

  async #wholeArguments(
    { threadId, signal }: PendingRequest,
    asked: proto.ApprovalRequested,
  ): Promise<Approval["arguments"]> {
    if (!asked.argumentsCut) return parseJson(asked.arguments) as Approval["arguments"];
    for await (const update of this.#client.watch(threadId, { afterSeq: asked.call - 1n, follow: false, signal })) {
      if (update.type !== "event" || update.event.seq !== asked.call || update.event.kind.case !== "toolCall") continue;
      const whole = await this.#client.resolve(update.event.kind.value.arguments, { signal });
      return (typeof whole === "string" ? parseJson(whole) : whole) as Approval["arguments"];
    }
    throw new TenterError("INTERNAL", "the log lacks the tool call that waits for approval");
  }

  async #decide({ id, signal }: PendingRequest, decision: Decision | undefined): Promise<void> {
    const full = typeof decision === "boolean" ? { allow: decision } : decision;
    // Nothing that is merely truthy, such as "no", may allow a call.
    if (typeof full?.allow !== "boolean") throw new TypeError("onApproval must return a boolean or { allow: boolean }");
    await (full.allow ? this.#client.approve(id, { ...full, signal }) : this.#client.deny(id, { ...full, signal }));
  }
}
