import * as proto from "./proto.js";
import type { Requester } from "./requester.js";
import { cutShort } from "./retry.js";

type Responses = AsyncGenerator<proto.WatchRunsResponse, void>;

/**
 * Runs as they change. It never ends by itself and never reconnects: if the stream breaks, the loop rejects, and changes
 * may have been missed. Leaving the loop closes it.
 */
export class RunChanges implements AsyncIterable<proto.Run>, Disposable {
  readonly #responses: Responses;
  readonly #stop: AbortController;

  private constructor(responses: Responses, stop: AbortController) {
    this.#responses = responses;
    this.#stop = stop;
  }

  /** Use `Client.watchRuns`. Nothing is promised before the first heartbeat, so up to there it is safe to try again. */
  static open(
    requester: Requester,
    request: proto.WatchRunsRequest,
    signal: AbortSignal | undefined,
  ): Promise<RunChanges> {
    const method = proto.AgentService.method.watchRuns;
    const stop = new AbortController();
    const stopped = signal ? AbortSignal.any([signal, stop.signal]) : stop.signal;
    return requester.retry(method, signal, async () => {
      const responses = requester.channel.stream(method, request, stopped);
      for (;;) {
        const { done, value } = await responses.next();
        if (done) throw cutShort();
        if (value.kind.case === "heartbeat") return new RunChanges(responses, stop);
      }
    });
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<proto.Run, void> {
    try {
      for await (const { kind } of this.#responses) if (kind.case === "run") yield kind.value;
      this.#stop.signal.throwIfAborted();
      throw cutShort();
    } finally {
      this.close();
    }
  }

  /** Hangs up. The read that is open, and every later one, rejects with an `AbortError`. */
  close(): void {
    this.#stop.abort(new DOMException("the stream of runs is closed", "AbortError"));
    void this.#responses.return();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
