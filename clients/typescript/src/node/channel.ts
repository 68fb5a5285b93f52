import { isIP, isIPv6 } from "node:net";

import type { DescMessage, DescMethod, MessageInitShape } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";

import { Channel, encode, type Exchange, type Method, pathOf } from "../channel.js";
import { type Code, CODES, type TenterError } from "../errors.js";
import { detailsOfStatus, errorWithDetails } from "../status.js";
import type { Endpoint } from "./endpoint.js";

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

/** Speaks gRPC. */
export class GrpcChannel extends Channel {
  readonly #client: grpc.Client;

  /** With `address`, it dials just that IP address, and still expects the endpoint's name there. */
  constructor(endpoint: Endpoint, address?: string) {
    super(endpoint.token);
    const { host, port, authority, credentials } = endpoint;
    const ip = address ?? (isIP(host) ? host : undefined);
    const target = !ip ? `dns:${authority}` : isIPv6(ip) ? `ipv6:[${ip}]:${port}` : `ipv4:${ip}:${port}`;
    const pinned = address && { "grpc.enable_http_proxy": 0, "grpc.ssl_target_name_override": host };
    this.#client = new grpc.Client(target, credentials, { ...OPTIONS, "grpc.default_authority": authority, ...pinned });
  }

  get isConnected(): boolean {
    return this.#client.getChannel().getConnectivityState(false) === grpc.connectivityState.READY;
  }

  /** A two-way stream that starts with `first`. Begin to read `responses` at once. */
  duplex<I extends DescMessage, O extends DescMessage>(
    method: Method<I, O>,
    first: MessageInitShape<I>,
    headers: Record<string, string>,
    signal: AbortSignal,
  ) {
    this.throwIfStopped(signal);
    const body = encode<I>(method.input, first);
    const call = this.#client.makeBidiStreamRequest(pathOf(method), asBuffer, asBuffer, toMetadata(headers));
    call.write(body);
    const exchange = exchangeOf(call);
    const send = (request: MessageInitShape<I>): void => {
      if (this.isOpen(exchange)) call.write(encode<I>(method.input, request));
    };
    return { send, responses: this.read<O>(method.output, exchange, signal) };
  }

  override close(): void {
    super.close();
    this.#client.close();
  }

  protected override begin(method: DescMethod, body: Uint8Array, headers: Record<string, string>): Exchange {
    // On the wire, a unary call is a stream of one.
    return exchangeOf(
      this.#client.makeServerStreamRequest(pathOf(method), asBuffer, asBuffer, body, toMetadata(headers)),
    );
  }
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

function toMetadata(headers: Record<string, string>): grpc.Metadata {
  const metadata = new grpc.Metadata();
  for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
  return metadata;
}

function exchangeOf(call: grpc.ClientReadableStream<Buffer>): Exchange {
  // Cancelling emits an error after the loop below has stopped listening.
  call.on("error", () => undefined);
  async function* responses(): AsyncGenerator<Buffer, void> {
    try {
      yield* call as AsyncIterable<Buffer>;
    } catch (error) {
      throw error instanceof Error && "metadata" in error ? fromStatus(error as grpc.ServiceError) : error;
    }
  }
  return { responses: responses(), cancel: () => call.cancel() };
}

function fromStatus({ code, details: message, metadata }: grpc.ServiceError): TenterError {
  const [status] = metadata.get("grpc-status-details-bin");
  const details = () => (status instanceof Uint8Array ? detailsOfStatus(status) : []);
  return errorWithDetails((CODES as readonly Code[])[code] ?? "UNKNOWN", message, details);
}
