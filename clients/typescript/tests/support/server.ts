import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { Client, type ClientOptions } from "../../src/index.js";
import { Client as WebClient } from "../../src/web.js";
import { ServerProcess } from "./process.js";

export { BIN, tempDir } from "./process.js";

export const PACKAGE = fileURLToPath(new URL("../../../", import.meta.url));
export const SCENARIO = join(PACKAGE, "../scenario");
export const TENANTS = join(PACKAGE, "../tenants");
export const WORKERS = join(PACKAGE, "../test-configs/workers");
export const FILES = join(PACKAGE, "../test-configs/files");
export const STEPS = join(PACKAGE, "../test-configs/steps");
export const MEDIA = join(PACKAGE, "../test-configs/media");
export const SUPPORT = join(PACKAGE, "../test-configs/support");
export const LIVE = join(PACKAGE, "../test-configs/live");

/** `./test` runs some files again with the client for the web, whose type differs only in what `getChange` gives. */
const ClientUnderTest = process.env.TEST_CLIENT === "web" ? (WebClient as typeof Client) : Client;

/** A real server that lasts as long as one test, as do its clients. */
export class Server extends ServerProcess {
  client(options?: ClientOptions): Client {
    const client = new ClientUnderTest({ server: this.url, ...options });
    this.t.after(() => client.close());
    return client;
  }
}
