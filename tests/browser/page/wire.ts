import {
  type DescMessage,
  type DescMethodStreaming,
  type DescMethodUnary,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";

import type { Refusal } from "./story.js";

/** One face for the clients that others wrote. */
export interface Wire {
  unary<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>,
  ): Promise<MessageShape<O>>;
  stream<I extends DescMessage, O extends DescMessage>(
    method: DescMethodStreaming<I, O>,
    request: MessageInitShape<I>,
  ): AsyncIterable<MessageShape<O>>;
  explain(error: unknown): Refusal;
}

/** Each occurrence of a field that is a string or a message. The tests have no stubs of google.rpc. */
export function fields(message: Uint8Array | undefined, wanted: number): Uint8Array[] {
  const reader = new BinaryReader(message ?? new Uint8Array());
  const found = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === wanted && type === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(type, number);
  }
  return found;
}

export function reasonOf(errorInfo: Uint8Array | undefined): string {
  return new TextDecoder().decode(fields(errorInfo, 1)[0]);
}
