import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import type { TestContext } from "node:test";

// This module runs as part of a bundle in build/.
const SCRIPT = readFileSync(new URL("page.js", import.meta.url));
const PAGE =
  '<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><body><script src="/page.js"></script>';

/** Serves the page on loopback. Given a server, it is also a reverse proxy to that, which keeps every header. */
export class Site {
  port = 0;
  /** Of the requests that were passed on. It is 502 where the server was away. */
  readonly statuses: number[] = [];

  static async start(t: TestContext, server?: { port: number }): Promise<Site> {
    const site = new Site();
    const listener = createServer((incoming, response) => {
      if (incoming.url === "/") response.writeHead(200, { "content-type": "text/html" }).end(PAGE);
      else if (incoming.url === "/page.js") response.writeHead(200, { "content-type": "text/javascript" }).end(SCRIPT);
      else if (server) site.#pass(incoming, response, server.port);
      else response.writeHead(404).end();
    });
    await once(listener.listen(0, "127.0.0.1"), "listening");
    site.port = (listener.address() as AddressInfo).port;
    t.after(() => listener.close().closeAllConnections());
    return site;
  }

  get origin(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  #pass(incoming: IncomingMessage, response: ServerResponse, port: number): void {
    const { method, url: path, headers } = incoming;
    const outgoing = request({ host: "127.0.0.1", port, method, path, headers, agent: false }, (answer) => {
      const status = answer.statusCode ?? 502;
      this.statuses.push(status);
      response.writeHead(status, answer.headers).flushHeaders();
      pipeline(answer, response, () => undefined);
    });
    outgoing.on("error", () => {
      if (response.headersSent) return;
      this.statuses.push(502);
      response.writeHead(502).end("Bad Gateway");
    });
    incoming.pipe(outgoing);
  }
}
