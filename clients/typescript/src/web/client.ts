import { BaseClient } from "../client.js";
import type { PatienceOptions } from "../options.js";
import { FetchChannel } from "./channel.js";
import { type ConnectionOptions, Endpoint } from "./endpoint.js";

export interface ClientOptions extends ConnectionOptions, PatienceOptions {}

/** Calls a Tenter server with `fetch`. It repeats calls that a lost connection cut off. */
export class Client extends BaseClient {
  constructor({ patienceMs, ...connection }: ClientOptions = {}) {
    super(() => new FetchChannel(new Endpoint(connection)), patienceMs);
  }
}
