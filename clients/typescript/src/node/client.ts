import { BaseClient } from "../client.js";
import type { GetChangeOptions, PatienceOptions } from "../options.js";
import { asBuffer, GrpcChannel } from "./channel.js";
import { type ConnectionOptions, Endpoint } from "./endpoint.js";

export interface ClientOptions extends ConnectionOptions, PatienceOptions {}

/** Calls a Tenter server over gRPC. It connects on first use, and repeats calls that a lost connection cut off. */
export class Client extends BaseClient {
  constructor({ patienceMs, ...connection }: ClientOptions = {}) {
    super(() => new GrpcChannel(new Endpoint(connection)), patienceMs);
  }

  /** A thread's change, as a patch for `git apply`. */
  override async getChange(threadId: string, options?: GetChangeOptions): Promise<Buffer> {
    return asBuffer(await super.getChange(threadId, options));
  }
}
