import type { Client, proto } from "tenter/web";

import { keepLive } from "./keep-live";

/** Gets the run that has changed, or nothing if any run may have. */
export type RunListener = (run?: proto.Run) => void;

/** The tab's one WatchRuns stream, which all its views share. */
export class SharedRunChanges {
  readonly #client: Client;
  readonly #listeners = new Set<RunListener>();

  constructor(client: Client) {
    this.#client = client;
  }

  subscribe(listener: RunListener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Also for a change that this tab has made and that the stream does not report, such as a deletion. */
  announce(run?: proto.Run): void {
    for (const listener of [...this.#listeners]) listener(run);
  }

  follow(signal: AbortSignal): Promise<void> {
    const stream = async (signal: AbortSignal, reached: () => void) => {
      const changes = await this.#client.watchRuns({ signal });
      reached();
      // The stream has no cursor, so what changed before it began is unknown.
      this.announce();
      for await (const run of changes) this.announce(run);
    };
    const poll = () => {
      this.announce();
      return Promise.resolve(false);
    };
    return keepLive({ kind: "runs", stream, poll }, signal);
  }
}
