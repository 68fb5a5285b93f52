import type { TestContext } from "node:test";

import { type Call, type FunctionOptions, Worker, type WorkerOptions } from "../../src/index.js";
import { until } from "./helpers.js";

/** Runs a worker for clients/test-configs/workers, with `job` as its function, until the test ends. */
export function startWorker(
  t: TestContext,
  { offer = {}, pool = "pool", ...options }: WorkerOptions & { offer?: FunctionOptions; pool?: string },
  job: (call: Call) => unknown,
) {
  const log: string[] = [];
  const write = (line: string) => void log.push(line);
  const parameters = { type: "object", properties: { a: { type: "integer" }, b: { type: "integer" } } };
  const worker = new Worker(pool, { ...options, logger: { info: write, warn: write } })
    .function("job", offer, job)
    .tool<{ a: bigint; b: number }>("add", { description: "Adds.", parameters }, ({ a, b }) => a + BigInt(b));
  const stop = new AbortController();
  const done = worker.run({ signal: stop.signal });
  done.catch(() => undefined);
  t.after(() => stop.abort());
  const logs = (pattern: RegExp) => until(() => log.some((line) => pattern.test(line)));
  return { worker, done, stop, log, logs };
}
