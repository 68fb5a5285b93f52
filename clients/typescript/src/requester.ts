import type { DescMessage, DescMethod, MessageInitShape, MessageShape } from "@bufbuild/protobuf";

import type { Channel, Method } from "./channel.js";
import { type Reason, TenterError } from "./errors.js";
import * as proto from "./proto.js";
import { cutShort, isTransient, Patience, type RetryRules } from "./retry.js";

const rpc = proto.AgentService.method;
/** These wake a sleeping run. They wait for room to do so, since a refusal would lose what a person has said. */
const WAKING = new Set<DescMethod>([rpc.steer, rpc.approve, rpc.answer, rpc.setPolicy]);

/** Makes calls on a channel, and repeats each in the way that is safe for its kind. */
export class Requester {
  readonly channel: Channel;
  readonly rules: RetryRules;

  constructor(channel: Channel, patienceMs: number) {
    this.channel = channel;
    this.rules = { patienceMs, hasTokenSource: channel.hasTokenSource };
  }

  async delete<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    notFound: Reason,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    let wasCutOff = false;
    await this.retry(method, signal, async () => {
      try {
        await toArray(this.channel.stream(method, request, signal));
      } catch (error) {
        // An attempt whose answer was lost may have deleted it.
        wasCutOff ||= isTransient(error);
        if (!(wasCutOff && error instanceof TenterError && error.reason === notFound)) throw error;
      }
    });
  }

  /** Sends a command until `find` makes something of one of its events. */
  command<I extends DescMessage, T>(
    method: Method<I, typeof proto.UpdateSchema>,
    request: MessageInitShape<I>,
    signal: AbortSignal | undefined,
    find: (event: proto.Event) => T | undefined,
  ): Promise<T> {
    return this.retry(method, signal, async (patience) => {
      for await (const { kind } of this.channel.stream(method, request, signal)) {
        if (kind.case === "heartbeat") patience.reset();
        const found = kind.case === "event" ? find(kind.value) : undefined;
        if (found !== undefined) return found;
      }
      throw cutShort();
    });
  }

  async unary<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> {
    return required((await this.collect(method, request, signal))[0]);
  }

  /** All responses of one attempt, so that pieces of two are never mixed. */
  collect<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>[]> {
    return this.retry(method, signal, () => toArray(this.channel.stream(method, request, signal)));
  }

  async retry<T>(
    method: DescMethod,
    signal: AbortSignal | undefined,
    attempt: (patience: Patience) => Promise<T>,
  ): Promise<T> {
    const patience = new Patience({ ...this.rules, waitsForRoom: WAKING.has(method) }, signal);
    for (;;) {
      try {
        return await attempt(patience);
      } catch (error) {
        await patience.waitToRetry(error);
      }
    }
  }
}

async function toArray<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export function required<T>(part: T | undefined): T {
  if (part === undefined) throw new TenterError("INTERNAL", "the server's answer is incomplete");
  return part;
}
