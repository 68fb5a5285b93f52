import { isIP, isIPv6 } from "node:net";

import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";

import type { Endpoint } from "./connection.js";
import { deeplyPrintable } from "./printable.js";
import { fromStatus } from "./status.js";
import { traceHeaders } from "./trace.js";

export type Method<I extends DescMessage, O extends DescMessage> = DescMethod & { input: I; output: O };

const OPTIONS: grpc.ChannelOptions = {
  // A worker's messages are as large as the server's `limits.request_bytes`.
  "grpc.max_receive_message_length": -1,
  // Notices a peer that vanished without closing the connection.
  "grpc.keepalive_time_ms": 30_000,
  "grpc.keepalive_timeout_ms": 20_000,
  // By default gRPC waits up to two minutes between dials, and would sleep through a restart.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1_000,
  "grpc.dns_min_time_between_resolutions_ms": 1_000,
  "grpc.service_config_disable_resolution": 1,
  // Retrying is done above, where it is known what may be repeated.
  "grpc.enable_retries": 0,
  "grpc.use_local_subchannel_pool": 1,
};

/** gRPC calls as async iterators, with abort signals and `TenterError`s. Each is made once. */
export class Channel {
  readonly #endpoint: Endpoint;
  readonly #client: grpc.Client;
  readonly #open = new Set<{ cancel(): void }>();
  readonly #closed = new AbortController();

  /** With `address`, it dials just that IP address, and still expects the endpoint's name there. */
  constructor(endpoint: Endpoint, address?: string) {
    this.#endpoint = endpoint;
    const { host, port, authority, credentials } = endpoint;
    const ip = address ?? (isIP(host) ? host : undefined);
    const target = !ip ? `dns:${authority}` : isIPv6(ip) ? `ipv6:[${ip}]:${port}` : `ipv4:${ip}:${port}`;
    const pinned = address && { "grpc.enable_http_proxy": 0, "grpc.ssl_target_name_override": host };
    this.#client = new grpc.Client(target, credentials, { ...OPTIONS, "grpc.default_authority": authority, ...pinned });
  }

  get isConnected(): boolean {
    return this.#client.getChannel().getConnectivityState(false) === grpc.connectivityState.READY;
  }

  /** The responses to one request. On the wire, a unary call is a stream of one. */
  async *stream<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, void> {
    this.#throwIfStopped(signal);
    const body = encode<I>(method.input, request);
    const headers = await this.headers(signal);
    this.#throwIfStopped(signal);
    const call = this.#client.makeServerStreamRequest(pathOf(method), asIs, asIs, body, headers);
    yield* this.#read<O>(method.output, call, signal);
  }

  /** A two-way stream that starts with `first`. Begin to read `responses` at once. */
  duplex<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    first: MessageInitShape<I>,
    headers: grpc.Metadata,
    signal: AbortSignal,
  ) {
    this.#throwIfStopped(signal);
    const body = encode<I>(method.input, first);
    const call = this.#client.makeBidiStreamRequest(pathOf(method), asIs, asIs, headers);
    call.write(body);
    const send = (request: MessageInitShape<I>): void => {
      if (this.#open.has(call)) call.write(encode<I>(method.input, request));
    };
    return { send, responses: this.#read<O>(method.output, call, signal) };
  }

  /** For one call. A token function that hangs does not outlast `signal` or `close`. */
  async headers(signal?: AbortSignal): Promise<grpc.Metadata> {
    this.#throwIfStopped(signal);
    const trace = traceHeaders();
    let cancel!: () => void;
    const stopped = new Promise<grpc.Metadata>((resolve) => (cancel = () => resolve(new grpc.Metadata())));
    const asking = { cancel };
    signal?.addEventListener("abort", cancel);
    this.#open.add(asking);
    try {
      const headers = await Promise.race([this.#endpoint.headers(), stopped]);
      this.#throwIfStopped(signal);
      for (const [name, value] of Object.entries(trace)) headers.set(name, value);
      return headers;
    } finally {
      this.#open.delete(asking);
      signal?.removeEventListener("abort", cancel);
    }
  }

  close(): void {
    this.#closed.abort(new DOMException("the client is closed", "AbortError"));
    for (const call of this.#open) call.cancel();
    this.#client.close();
  }

  async *#read<O extends DescMessage>(
    schema: O,
    call: grpc.ClientReadableStream<Buffer>,
    signal?: AbortSignal,
  ): AsyncGenerator<MessageShape<O>, void> {
    const cancel = () => call.cancel();
    // Cancelling emits an error after the loop below has stopped listening.
    call.on("error", () => undefined);
    signal?.addEventListener("abort", cancel);
    this.#open.add(call);
    try {
      for await (const message of call as AsyncIterable<Buffer>) {
        this.#throwIfStopped(signal);
        yield deeplyPrintable(fromBinary(schema, message));
      }
    } catch (error) {
      this.#throwIfStopped(signal);
      throw error instanceof Error && "metadata" in error ? fromStatus(error as grpc.ServiceError) : error;
    } finally {
      this.#open.delete(call);
      signal?.removeEventListener("abort", cancel);
      cancel();
    }
  }

  #throwIfStopped(signal?: AbortSignal): void {
    signal?.throwIfAborted();
    this.#closed.signal.throwIfAborted();
  }
}

/** Done outside gRPC, which would report a bad request as if the connection had broken. */
function encode<I extends DescMessage>(schema: I, request: MessageInitShape<I>): Buffer {
  const bytes = toBinary(schema, create(schema, request));
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

function asIs(bytes: Buffer): Buffer {
  return bytes;
}

function pathOf(method: DescMethod): string {
  return `/${method.parent.typeName}/${method.name}`;
}
