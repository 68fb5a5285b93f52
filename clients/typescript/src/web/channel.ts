import type { DescMethod } from "@bufbuild/protobuf";

import { joinBytes } from "../bytes.js";
import { Channel, type Exchange, pathOf } from "../channel.js";
import { messageOf, TenterError } from "../errors.js";
import { cutShort } from "../retry.js";
import type { Endpoint } from "./endpoint.js";
import { unwrap, wrap } from "./envelopes.js";
import { fromEnd, fromResponse } from "./errors.js";

const END_OF_STREAM = 2;
/** These wait for checks and for their folder's turn, and have no heartbeat. */
const SILENT_METHODS = new Set(["Accept", "Revert"]);
/** `fetch` does not report an upload's progress, so a request is given the time that it takes at 128 kbit/s. */
const UPLOAD_BYTES_PER_MS = 16;
/** A longer timer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Speaks the Connect protocol, in binary, with `fetch`. */
export class FetchChannel extends Channel {
  readonly #endpoint: Endpoint;

  constructor(endpoint: Endpoint) {
    super(endpoint.token);
    this.#endpoint = endpoint;
  }

  protected override begin(method: DescMethod, body: Uint8Array, headers: Record<string, string>): Exchange {
    const silenceMs = SILENT_METHODS.has(method.name) ? Infinity : this.#endpoint.silenceMs;
    const post = new Post(this.#endpoint.url + pathOf(method), headers, silenceMs);
    const responses = method.methodKind === "unary" ? unary(post, body) : streaming(post, body);
    return { responses, cancel: () => post.cancel() };
  }
}

async function* unary(post: Post, request: Uint8Array): AsyncGenerator<Uint8Array, void> {
  yield await whole(await post.send("application/proto", request));
}

async function* streaming(post: Post, request: Uint8Array): AsyncGenerator<Uint8Array, void> {
  for await (const { flags, data } of unwrap(await post.send("application/connect+proto", wrap(request)))) {
    if (flags === END_OF_STREAM) {
      const error = fromEnd(data);
      if (error) throw error;
      return;
    }
    if (flags) throw new TenterError("INTERNAL", "the stream has a message that is compressed or damaged");
    yield data;
  }
  throw cutShort();
}

async function whole(chunks: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
  const all = [];
  for await (const chunk of chunks) all.push(chunk);
  return joinBytes(all);
}

/** One request. A connection that fails or falls silent is `UNAVAILABLE`. */
class Post {
  readonly #url: string;
  readonly #headers: Record<string, string>;
  readonly #silenceMs: number;
  readonly #hangUp = new AbortController();

  constructor(url: string, headers: Record<string, string>, silenceMs: number) {
    this.#url = url;
    this.#headers = headers;
    this.#silenceMs = silenceMs;
  }

  /** Resolves to the chunks of an answer that is of the request's own type. */
  async send(type: string, body: Uint8Array): Promise<AsyncIterable<Uint8Array>> {
    const request = fetch(this.#url, {
      method: "POST",
      headers: { ...this.#headers, "content-type": type, "connect-protocol-version": "1" },
      body: body as Uint8Array<ArrayBuffer>,
      // Following one would lose the body, or send it to somebody else.
      redirect: "manual",
      signal: this.#hangUp.signal,
    });
    // A browser does not tell a page which it was.
    const trouble = "the server cannot be reached, or does not allow this origin";
    const response = await this.#hear(request, trouble, body.length / UPLOAD_BYTES_PER_MS);
    const chunks = this.#chunks(response);
    if (response.status === 200 && response.headers.get("content-type")?.split(";")[0] === type) return chunks;
    throw fromResponse(response.status, await whole(chunks));
  }

  cancel(): void {
    this.#hangUp.abort();
  }

  async *#chunks({ body }: Response): AsyncGenerator<Uint8Array, void> {
    // Safari cannot iterate over a body.
    const reader = (body as ReadableStream<Uint8Array> | null)?.getReader();
    while (reader) {
      const { done, value } = await this.#hear(reader.read(), "the connection broke");
      if (done) return;
      yield value;
    }
  }

  /** Only the wait for the network is timed, so a slow reader is not taken for a silent server. */
  async #hear<T>(next: Promise<T>, trouble: string, extraMs = 0): Promise<T> {
    let silence: string | undefined;
    const giveUp = () => {
      silence = `the server has been silent for ${this.#silenceMs} ms`;
      this.cancel();
    };
    const timer = setTimeout(giveUp, Math.min(this.#silenceMs + extraMs, LONGEST_TIMER_MS));
    try {
      return await next;
    } catch (error) {
      // Node says only "fetch failed", and has the rest in the cause.
      const cause = error instanceof Error ? (error.cause ?? error) : error;
      throw new TenterError("UNAVAILABLE", silence ?? `${trouble}: ${messageOf(cause)}`);
    } finally {
      clearTimeout(timer);
    }
  }
}
