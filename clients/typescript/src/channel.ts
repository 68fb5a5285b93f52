import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";

import { deeplyPrintable } from "./printable.js";
import type { Token } from "./token.js";
import { traceHeaders } from "./trace.js";

export type Method<I extends DescMessage, O extends DescMessage> = DescMethod & { input: I; output: O };

/** One call on the wire. */
export interface Exchange {
  /** Encoded. It throws a `TenterError` unless the call ends OK. */
  responses: AsyncIterable<Uint8Array>;
  /** Hangs up, which ends a read that is open. */
  cancel(): void;
}

/** Calls as async iterators, with abort signals and `TenterError`s. Each is made once. A subclass has the protocol. */
export abstract class Channel {
  readonly #token: Token;
  readonly #open = new Set<{ cancel(): void }>();
  readonly #closed = new AbortController();

  constructor(token: Token) {
    this.#token = token;
  }

  get hasTokenSource(): boolean {
    return this.#token.hasSource;
  }

  /** The responses to one request. A unary call is a stream of one. */
  async *stream<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, void> {
    this.throwIfStopped(signal);
    const body = encode<I>(method.input, request);
    const headers = await this.headers(signal);
    this.throwIfStopped(signal);
    yield* this.read<O>(method.output, this.begin(method, body, headers), signal);
  }

  /** For one call. A token function that hangs does not outlast `signal` or `close`. */
  async headers(signal?: AbortSignal): Promise<Record<string, string>> {
    this.throwIfStopped(signal);
    // Before the first `await`, since a browser's active span does not outlast one.
    const trace = traceHeaders();
    let cancel!: () => void;
    const stopped = new Promise<Record<string, string>>((resolve) => (cancel = () => resolve({})));
    const asking = { cancel };
    signal?.addEventListener("abort", cancel);
    this.#open.add(asking);
    try {
      const headers = await Promise.race([this.#token.headers(), stopped]);
      this.throwIfStopped(signal);
      return { ...headers, ...trace };
    } finally {
      this.#open.delete(asking);
      signal?.removeEventListener("abort", cancel);
    }
  }

  close(): void {
    this.#closed.abort(new DOMException("the client is closed", "AbortError"));
    for (const exchange of this.#open) exchange.cancel();
  }

  protected abstract begin(method: DescMethod, body: Uint8Array, headers: Record<string, string>): Exchange;

  protected async *read<O extends DescMessage>(
    schema: O,
    exchange: Exchange,
    signal?: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, void> {
    const cancel = () => exchange.cancel();
    signal?.addEventListener("abort", cancel);
    this.#open.add(exchange);
    try {
      for await (const message of exchange.responses) {
        this.throwIfStopped(signal);
        yield deeplyPrintable(fromBinary(schema, message));
      }
    } catch (error) {
      this.throwIfStopped(signal);
      throw error;
    } finally {
      this.#open.delete(exchange);
      signal?.removeEventListener("abort", cancel);
      cancel();
    }
  }

  protected isOpen(exchange: Exchange): boolean {
    return this.#open.has(exchange);
  }

  protected throwIfStopped(signal?: AbortSignal): void {
    signal?.throwIfAborted();
    this.#closed.signal.throwIfAborted();
  }
}

/** Done before the call begins, where a bad request would look as if the connection had broken. */
export function encode<I extends DescMessage>(schema: I, request: MessageInitShape<I>): Uint8Array {
  return toBinary(schema, create(schema, request));
}

export function pathOf(method: DescMethod): string {
  return `/${method.parent.typeName}/${method.name}`;
}
