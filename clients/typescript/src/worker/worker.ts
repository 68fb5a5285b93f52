import { lookup } from "node:dns/promises";

import { messageOf } from "../errors.js";
import type { JsonValue } from "../json.js";
import { type ConnectionOptions, Endpoint } from "../node/endpoint.js";
import { pause } from "../sleep.js";
import { Link, type Logger } from "./link.js";
import { type FunctionBody, type FunctionOptions, Offers, type ToolBody, type ToolOptions } from "./offers.js";

export interface WorkerOptions extends ConnectionOptions {
  /** Calls that each server gives it at once. Default 16. */
  maxCalls?: number;
  /** Default: standard error. */
  logger?: Logger;
  /** Finds the IP addresses of the server's host. Default: the system's resolver. */
  lookup?: (host: string) => Promise<string[]>;
}

const LOOKUP_EVERY_MS = 3_000;

/**
 * Offers functions and tools to every server that the host name resolves to.
 *
 * What their code returns is the output: a string is text, a `Frame` a table, a `Media` an image or a PDF, and all
 * else JSON. What it throws fails that one call.
 */
export class Worker {
  readonly #endpoint: Endpoint;
  readonly #offers: Offers;
  readonly #logger: Logger;
  readonly #lookup: (host: string) => Promise<string[]>;
  /** By address, those that the last lookup found. */
  readonly #current = new Map<string, Link>();
  /** Those too that are still draining, each with its end. */
  readonly #links = new Map<Link, Promise<void>>();
  readonly #leaving = new AbortController();
  #hasRun = false;
  #refusal: { error: unknown } | undefined;

  /** Workers of one `pool` share its calls, and must offer the same. */
  constructor(pool: string, { maxCalls, logger, lookup = systemLookup, ...connection }: WorkerOptions = {}) {
    if (maxCalls !== undefined && !(Number.isInteger(maxCalls) && maxCalls > 0 && maxCalls < 2 ** 32)) {
      throw new RangeError("maxCalls must be a whole number above 0");
    }
    const print = (message: string) => console.error(`tenter worker ${pool}: ${message}`);
    this.#endpoint = new Endpoint(connection);
    this.#offers = new Offers(pool, maxCalls);
    this.#logger = logger ?? { info: print, warn: print };
    this.#lookup = lookup;
  }

  /** Offers the body of agents that have `kind: function` and `function: <name>`. */
  function(name: string, options: FunctionOptions, body: FunctionBody): this {
    this.#throwIfStarted();
    this.#offers.addFunction(name, options, body);
    return this;
  }

  /** Offers a tool to agents that have `use: [<name>]`. `Arguments` should say what `parameters` does. */
  tool<Arguments = Record<string, JsonValue>>(name: string, options: ToolOptions, body: ToolBody<Arguments>): this {
    this.#throwIfStarted();
    this.#offers.addTool(name, options, body);
    return this;
  }

  /**
   * Serves calls, and attaches again whenever a stream breaks. It settles only once all code that it called has
   * returned: it resolves after `drain`, and rejects with a `TenterError` if a server will never admit the worker.
   * `signal` aborts the open calls, and then rejects with its reason.
   */
  async run({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    signal?.throwIfAborted();
    this.#throwIfStarted();
    this.#hasRun = true;
    const stop = () => {
      this.#leaving.abort();
      for (const link of this.#links.keys()) link.stop();
    };
    signal?.addEventListener("abort", stop);
    await this.#followAddresses();
    await Promise.all(this.#links.values());
    signal?.removeEventListener("abort", stop);
    if (this.#refusal) throw this.#refusal.error;
    signal?.throwIfAborted();
  }

  /** Takes no more calls, and lets `run` resolve once the open ones are answered. */
  drain(): void {
    this.#leaving.abort();
    for (const link of this.#links.keys()) link.drain();
  }

  async #followAddresses(): Promise<void> {
    const { host } = this.#endpoint;
    let lastComplaint = "";
    while (!this.#leaving.signal.aborted) {
      try {
        const addresses = await this.#lookup(host);
        if (addresses.length === 0) throw new Error("it has no address");
        this.#linkTo(new Set(addresses));
        lastComplaint = "";
      } catch (error) {
        // The links stay: a resolver that fails says nothing about the servers.
        if (messageOf(error) !== lastComplaint) this.#logger.warn(`cannot resolve ${host}: ${messageOf(error)}`);
        lastComplaint = messageOf(error);
      }
      await pause(LOOKUP_EVERY_MS, this.#leaving.signal);
    }
  }

  #linkTo(addresses: Set<string>): void {
    if (this.#leaving.signal.aborted) return;
    for (const [address, link] of this.#current) {
      if (addresses.has(address)) continue;
      // A server that is being replaced leaves DNS first, and still wants its open calls answered.
      link.drain();
      this.#current.delete(address);
    }
    for (const address of addresses) {
      if (this.#current.has(address)) continue;
      const link = new Link(this.#endpoint, address, this.#offers, this.#logger);
      const giveUp = (error: unknown) => {
        this.#refusal ??= { error };
        this.drain();
      };
      this.#current.set(address, link);
      this.#links.set(
        link,
        link
          .run()
          .catch(giveUp)
          .finally(() => this.#links.delete(link)),
      );
    }
  }

  #throwIfStarted(): void {
    if (this.#hasRun) throw new TypeError("the worker has already been run");
  }
}

async function systemLookup(host: string): Promise<string[]> {
  return (await lookup(host, { all: true })).map(({ address }) => address);
}
