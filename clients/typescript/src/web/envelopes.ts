// The framing of a Connect stream: a byte of flags, a length of four bytes, and then the data.
import { joinBytes } from "../bytes.js";

const HEAD_BYTES = 5;

export interface Envelope {
  flags: number;
  data: Uint8Array;
}

export function wrap(data: Uint8Array): Uint8Array {
  const head = new Uint8Array(HEAD_BYTES);
  new DataView(head.buffer).setUint32(1, data.length);
  return joinBytes([head, data]);
}

/** The whole envelopes in a body, however it is cut into chunks. One that is cut short is left out. */
export async function* unwrap(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Envelope, void> {
  let held: Uint8Array[] = [];
  let heldBytes = 0;
  let wantedBytes = HEAD_BYTES;
  for await (const chunk of chunks) {
    held.push(chunk);
    heldBytes += chunk.length;
    // Joining at each chunk would copy a large message over and over.
    if (heldBytes < wantedBytes) continue;
    let rest = joinBytes(held);
    while (rest.length >= (wantedBytes = lengthOf(rest))) {
      yield { flags: rest[0] ?? 0, data: rest.subarray(HEAD_BYTES, wantedBytes) };
      rest = rest.subarray(wantedBytes);
    }
    held = [rest];
    heldBytes = rest.length;
  }
}

/** Of the envelope that these bytes begin, as far as they tell. */
function lengthOf(bytes: Uint8Array): number {
  return HEAD_BYTES + (bytes.length < HEAD_BYTES ? 0 : new DataView(bytes.buffer, bytes.byteOffset).getUint32(1));
}
