import { inspect } from "node:util";

import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { context } from "@opentelemetry/api";

import type * as proto from "../proto.js";
import { encodeMessage, type Message } from "../requests.js";
import { contextFrom } from "../trace.js";
import { type Call, Failure, type ModelOptions } from "./call.js";
import { decodeInputs, encodeData } from "./data.js";
import type { Offers } from "./offers.js";

export type Send = (request: MessageInitShape<typeof proto.AttachRequestSchema>) => void;

interface AwaitedReply {
  resolve(text: string): void;
  reject(error: unknown): void;
}

/** One attempt at one call, from its arrival to its result. */
export class Attempt {
  readonly #request: proto.Call;
  readonly #send: Send;
  readonly #stopped = new AbortController();
  /** Model calls that wait for their reply, by key. */
  readonly #replies = new Map<string, AwaitedReply[]>();
  #isAnswered = false;

  constructor(request: proto.Call, send: Send) {
    this.#request = request;
    this.#send = send;
  }

  /** Sends the result only once the code has returned, since that is also what confirms a cancel. */
  async run(offers: Offers): Promise<void> {
    const { callId, attempt, traceContext } = this.#request;
    try {
      const output = await context.with(contextFrom(traceContext), () => offers.invoke(this.#request, this.#call()));
      this.#send({ kind: { case: "result", value: { callId, attempt, output: encodeData(output) } } });
    } catch (error) {
      this.#send({ kind: { case: "result", value: { callId, attempt, error: encodeError(error) } } });
    }
    this.#isAnswered = true;
  }

  stop(why: string): void {
    this.#stopped.abort(new DOMException(why, "AbortError"));
    for (const reply of [...this.#replies.values()].flat()) reply.reject(this.#stopped.signal.reason);
    this.#replies.clear();
  }

  hear({ key, text, error }: proto.ModelReply): void {
    for (const reply of this.#replies.get(key) ?? []) {
      if (error) reply.reject(new Failure(error.category, error.code, error.message, error.details));
      else reply.resolve(text);
    }
    this.#replies.delete(key);
  }

  #call(): Call {
    const { callId, attempt, runId, threadId, path, labels, principal, deadline, goal, inputs, traceContext, work } =
      this.#request;
    return {
      id: callId,
      attempt,
      runId,
      threadId,
      path,
      labels,
      principal,
      deadline: deadline && timestampDate(deadline),
      goal,
      inputs: decodeInputs(inputs),
      approver: work.case === "tool" ? work.value.approver : undefined,
      traceContext,
      signal: this.#stopped.signal,
      model: (key, prompt, options) => {
        const reply = this.#ask(key, prompt, options);
        // Code that asks twice and then awaits in turn never awaits the second reply if the first rejects. Node
        // would end the process for that, and with it every other call.
        reply.catch(() => undefined);
        return reply;
      },
    };
  }

  #ask(key: string, prompt: string | Message[], options: ModelOptions = {}): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#stopped.signal.throwIfAborted();
      if (this.#isAnswered) throw new Error("the call is over, so it can no longer ask a model");
      const { callId, attempt } = this.#request;
      const turns: Message[] = typeof prompt === "string" ? [{ role: "user", text: prompt }] : prompt;
      const value = { ...options, callId, attempt, key, messages: turns.map(encodeMessage) };
      this.#send({ kind: { case: "modelCall", value } });
      this.#replies.set(key, [...(this.#replies.get(key) ?? []), { resolve, reject }]);
    });
  }
}

function encodeError(error: unknown): MessageInitShape<typeof proto.ErrorSchema> {
  if (error instanceof Failure) {
    return { category: error.category, code: error.code, message: error.message, details: error.details };
  }
  let message = inspect(error);
  if (error instanceof Error) {
    // A subclass that sets no name of its own inherits "Error".
    message = `${error.name === "Error" ? error.constructor.name : error.name}: ${error.message}`;
  }
  return { category: "execution", code: "worker_exception", message };
}
