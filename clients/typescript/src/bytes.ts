// Uses Node's `Buffer` where there is one: it is faster, and programs in Node may count on getting one.
import { base64Encode } from "@bufbuild/protobuf/wire";

// Named through `globalThis`, so that no bundler adds a polyfill.
const NodeBuffer = (globalThis as { Buffer?: typeof Buffer }).Buffer;

export function joinBytes(pieces: Uint8Array[]): Uint8Array {
  if (NodeBuffer) return NodeBuffer.concat(pieces);
  const whole = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}

export function toBase64(bytes: Uint8Array): string {
  return NodeBuffer?.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64") ?? base64Encode(bytes);
}
