// The browser tests use it too, so it imports no client.
import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";

export const BIN = process.env.TENTER_BIN ?? assert.fail("TENTER_BIN is not set; run ./test, which finds the server");

// A developer's own settings must not point a test at their server, model or collector.
for (const name of Object.keys(process.env)) {
  if (/^(TENTER|OTEL|OPENAI|LITELLM)_/.test(name)) Reflect.deleteProperty(process.env, name);
}

// Removed at exit, when no server is left to write there.
const scratch = mkdtempSync(join(tmpdir(), "tenter-test-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export function tempDir(): string {
  return mkdtempSync(join(scratch, "dir-"));
}

/** A real server that lasts as long as one test. */
export class ServerProcess {
  address = "";
  /** What it has written to standard error since it last started. */
  log = "";
  protected readonly t: TestContext;
  readonly #args: string[];
  #process: ChildProcess | undefined;

  constructor(t: TestContext, args: string[]) {
    this.t = t;
    this.#args = args;
  }

  static async start<Server extends ServerProcess>(
    this: new (t: TestContext, args: string[]) => Server,
    t: TestContext,
    config: string,
    flags: string[] = [],
    listen = "127.0.0.1:0",
  ): Promise<Server> {
    const server = new this(t, ["serve", config, "--data", tempDir(), ...flags]);
    t.after(() => server.kill());
    await server.#listen(listen);
    return server;
  }

  get url(): string {
    return `http://${this.address}`;
  }

  get port(): number {
    return Number(this.address.split(":")[1]);
  }

  /** Has it read its config and tokens again. Its log says what came of that. */
  hangUp(): void {
    this.#process?.kill("SIGHUP");
  }

  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  /** Kills it without warning, and starts another on the same data and port. */
  async crash(meanwhile?: () => Promise<void>): Promise<void> {
    await this.kill();
    await meanwhile?.();
    await this.#listen(this.address);
  }

  async #listen(address: string): Promise<void> {
    const child = spawn(BIN, [...this.#args, "--listen", address], { stdio: ["ignore", "pipe", "pipe"] });
    this.#process = child;
    this.log = "";
    child.stderr.on("data", (chunk: Buffer) => (this.log += chunk.toString()));
    for await (const line of createInterface(child.stdout)) {
      const [, listening] = /^listening on (\S+)/.exec(line) ?? [];
      if (!listening) continue;
      this.address = listening;
      return;
    }
    assert.fail(`the server did not start: ${this.log}`);
  }
}
