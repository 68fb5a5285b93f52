// A real Tenter process, and what its own API and its log say of its runs.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const BIN = process.env.TENTER_BIN;
export const CONFIG = join(import.meta.dirname, "../../config");
export const LISTEN = ["--listen", "127.0.0.1:0"];
// The developer's own settings are left out, and spans are printed soon after they end.
export const ENV = { PATH: process.env.PATH, TENTER_OTEL: "true", OTEL_BSP_SCHEDULE_DELAY: "20" };

export const unique = () => randomBytes(16).toString("hex");

const scratch = mkdtempSync(join(tmpdir(), "tenter-callers-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));

export const newFolder = () => mkdtempSync(join(scratch, "test-"));

/** A `traceparent`, and the trace id and span id in it. */
export function newTrace() {
  const ids = [unique(), unique().slice(16)];
  return { traceparent: `00-${ids.join("-")}-01`, ids };
}

/** The deadline only turns a hang into a failure. */
export async function until(find) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(20)) {
    const found = await find();
    if (found) return found;
  }
  assert.fail(`this never held: ${find}`);
}

export class Tenter {
  folder = newFolder();
  data = join(this.folder, "data");
  logFile = openSync(join(this.folder, "log"), "a");

  get log() {
    return readFileSync(join(this.folder, "log"), "utf8");
  }

  get url() {
    const address = /listening on (\S+)\n/.exec(this.log)?.[1];
    return address && `http://${address}`;
  }

  async #post(method, request, accept) {
    const response = await fetch(`${this.url}/tenter.v1.AgentService/${method}`, {
      method: "POST",
      headers: { "content-type": "application/json", accept },
      body: JSON.stringify(request),
    });
    const text = await response.text();
    assert.equal(response.status, 200, text);
    return text;
  }

  async call(method, request = {}) {
    return JSON.parse(await this.#post(method, request, "application/json"));
  }

  async stream(method, request) {
    const [events] = (await this.#post(method, request, "text/event-stream")).split("event: end");
    return [...events.matchAll(/^data: (.*)/gm)].map(([, data]) => JSON.parse(data));
  }

  async run(runId) {
    return (await this.call("GetRun", { runId })).run;
  }

  runWith(goal) {
    return until(async () => (await this.call("ListRuns")).runs?.find((run) => run.goal === goal)?.runId);
  }

  outcome(runId) {
    return until(async () => (await this.run(runId)).outcome);
  }

  async approvals(runId) {
    const { pending = [] } = await this.call("ListPending");
    return pending.filter((one) => one.runId === runId && one.approval).map((one) => one.approval.approvalId);
  }

  /** The JSON of the run's last request to a model. */
  async prompt(runId) {
    const updates = await this.stream("Watch", { threadId: runId, noFollow: true });
    const call = updates.findLast((update) => update.event?.llmCall).event.seq;
    return (await this.stream("GetPrompt", { runId, call })).map((piece) => piece.json).join("");
  }

  async parentOfRootSpan(runId) {
    const spans = () => [...this.log.matchAll(/^\{"span":"invoke_agent .*\n/gm)].map(([line]) => JSON.parse(line));
    const span = await until(() => spans().find((span) => span.attributes["tenter.thread.id"] === runId));
    return [span.trace_id, span.parent_span_id];
  }

  /** Reads the data folder, so it works after the process has gone. */
  storedOutcomes() {
    const lines = execFileSync(BIN, ["runs", "--data", this.data, "--json"], { env: ENV, encoding: "utf8" });
    return (lines.match(/.+/g) ?? []).map((line) => JSON.parse(line).outcome);
  }
}

/** The server lasts as long as this process. */
export async function serve(config = CONFIG) {
  const tenter = new Tenter();
  const server = spawn(BIN, ["serve", config, "--mcp", ...LISTEN, "--data", tenter.data], {
    env: ENV,
    stdio: ["ignore", tenter.logFile, tenter.logFile],
  });
  server.unref();
  process.prependListener("exit", () => server.kill("SIGKILL"));
  await until(() => tenter.url || server.exitCode !== null);
  assert.ok(tenter.url, tenter.log);
  return tenter;
}
