import { printable } from "./printable.js";
import type * as proto from "./proto.js";

const encoder = new TextEncoder();
// By default it would drop a U+FEFF that begins a piece.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Each new connection begins with the text so far. This takes out what the reader has had, who may just print deltas. */
export class FreshDeltas {
  /** By the `seq` of each open call, where the last delta ended. */
  readonly #heard = new Map<bigint, { attempt: number; end: bigint }>();

  /** Undefined if none of it is new. */
  trim(delta: proto.Delta): proto.Delta | undefined {
    const { call, attempt, offset } = delta;
    const bytes = encoder.encode(delta.text);
    const heard = this.#heard.get(call);
    const from = heard?.attempt === attempt && heard.end > offset ? heard.end : offset;
    const end = offset + BigInt(bytes.length);
    if (from >= end) return undefined;
    this.#heard.set(call, { attempt, end });
    if (from === offset) return delta;
    return printable({ ...delta, offset: from, text: decoder.decode(bytes.subarray(Number(from - offset))) });
  }

  note({ kind }: proto.Event): void {
    if (kind.case === "llmResult") this.#heard.delete(kind.value.call);
  }
}
