import type { proto } from "tenter/web";

const GAP = "\n[…]\n";
/** Of a command's output, only the end is shown. */
const KEPT_CHARS = 100_000;

/** Joins the pieces of one call's text or output. Pieces may come again after a reconnect, and some may be dropped. */
export class LiveText {
  text = "";
  #attempt = 0;
  #end = 0n;
  #decoder = new TextDecoder();

  addDelta({ attempt, offset, text }: proto.Delta): void {
    if (attempt < this.#attempt) return;
    if (attempt > this.#attempt) {
      this.#attempt = attempt;
      this.#end = 0n;
      this.text = "";
    }
    this.#add(offset, new TextEncoder().encode(text));
  }

  addOutput({ offset, data }: proto.CommandOutput): void {
    this.#add(offset, data);
    this.text = this.text.slice(-KEPT_CHARS);
  }

  #add(offset: bigint, data: Uint8Array): void {
    const end = offset + BigInt(data.length);
    if (end <= this.#end) return;
    if (offset > this.#end) {
      this.text += this.text ? GAP : GAP.trimStart();
      this.#decoder = new TextDecoder();
    }
    const fresh = data.subarray(Math.max(0, Number(this.#end - offset)));
    this.text += this.#decoder.decode(fresh, { stream: true });
    this.#end = end;
  }
}
