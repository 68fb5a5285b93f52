import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";

import { Client } from "tenter";

import { ServerProcess } from "../../../../clients/typescript/tests/support/process.js";
import { open } from "./browser.js";
import { Site } from "./site.js";

export { toArray, until } from "../../../../clients/typescript/tests/support/helpers.js";
export { startModel } from "../../../../clients/typescript/tests/support/model.js";
export { tempDir } from "../../../../clients/typescript/tests/support/process.js";
export { Proxy } from "../../../../clients/typescript/tests/support/proxy.js";

// This module runs as part of a bundle in build/.
export const SCRIPTED = fileURLToPath(new URL("../config", import.meta.url));
/** The test writes the model's answers. */
export const LIVE = fileURLToPath(new URL("../../../clients/test-configs/live", import.meta.url));

// The server then writes each span to its log, with the id of its parent.
Object.assign(process.env, { OTEL_TRACES_EXPORTER: "console", OTEL_BSP_SCHEDULE_DELAY: "20" });

interface Span {
  span: string;
  trace_id: string;
  span_id: string;
  parent_span_id: string;
  attributes: Record<string, string>;
}

export class Server extends ServerProcess {
  /** It speaks gRPC, so it shares no transport with a page. */
  client(): Client {
    const client = new Client({ server: this.url });
    this.t.after(() => client.close());
    return client;
  }

  spansOf(runId: string): Span[] {
    const lines = this.log.split("\n").slice(0, -1);
    const spans = lines.filter((line) => line.includes('"parent_span_id"')).map((line) => JSON.parse(line) as Span);
    return spans.filter(({ attributes }) => attributes["tenter.run.id"] === runId);
  }
}

/** A server, and a page on another origin that it allows. */
export async function startWithPage(t: TestContext, config = SCRIPTED, flags: string[] = []) {
  const { origin } = await Site.start(t);
  const server = await Server.start(t, config, ["--allow-origin", origin, ...flags]);
  return { server, page: await open(t, origin) };
}
