import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import type { TestContext } from "node:test";

import { until } from "./helpers.js";

/** A loopback TCP proxy that loses connections and answers on demand. */
export class Proxy {
  port = 0;
  /** While set, what the server sends is dropped. */
  isDeaf = false;
  dropped = "";
  #sent = Buffer.alloc(0);
  readonly #sockets = new Set<Socket>();

  static async start(t: TestContext, serverPort: number, host = "127.0.0.1"): Promise<Proxy> {
    const proxy = new Proxy();
    const listener = createServer((client) => proxy.#join(client, connect(serverPort, "127.0.0.1")));
    await once(listener.listen(0, host), "listening");
    proxy.port = (listener.address() as AddressInfo).port;
    t.after(() => {
      listener.close();
      proxy.cut();
    });
    return proxy;
  }

  get url(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  /** Breaks every connection. The next ones work. */
  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
    this.#sockets.clear();
    this.#sent = Buffer.alloc(0);
    this.isDeaf = false;
  }

  /** Waits until a client has sent these bytes since the last cut. */
  async carries(bytes: Uint8Array): Promise<void> {
    await until(() => this.#sent.includes(Buffer.from(bytes)));
  }

  #join(client: Socket, server: Socket): void {
    client.on("data", (chunk: Buffer) => {
      this.#sent = Buffer.concat([this.#sent, chunk]);
      server.write(chunk);
    });
    server.on("data", (chunk: Buffer) => {
      if (this.isDeaf) this.dropped += chunk.toString();
      else client.write(chunk);
    });
    for (const [one, other] of [
      [client, server],
      [server, client],
    ] as const) {
      this.#sockets.add(one);
      one.on("error", () => other.destroy()).on("close", () => other.destroy());
    }
  }
}
