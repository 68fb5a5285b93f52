import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";

import { until } from "./helpers.js";

/** A loopback Chat Completions endpoint whose answers the test writes piece by piece. */
export async function startModel(t: TestContext) {
  const waiting: ServerResponse[] = [];
  const listener = createServer((request, response) => request.resume().on("end", () => waiting.push(response)));
  await once(listener.listen(0, "127.0.0.1"), "listening");
  t.after(() => listener.close().closeAllConnections());

  async function nextCall() {
    await until(() => waiting.length > 0);
    const response = waiting.shift() ?? assert.fail();
    response.writeHead(200, { "content-type": "text/event-stream" });
    const write = (choice: object) => response.write(`data: ${JSON.stringify({ choices: [choice] })}\n\n`);
    return {
      say: (content: string) => write({ delta: { content } }),
      finish: () => {
        write({ delta: {}, finish_reason: "stop" });
        response.end("data: [DONE]\n\n");
      },
      drop: () => response.destroy(),
    };
  }
  return { url: `http://127.0.0.1:${(listener.address() as AddressInfo).port}/v1`, nextCall };
}
