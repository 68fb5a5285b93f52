import type { MessageInitShape } from "@bufbuild/protobuf";

import { type JsonValue, parseJson, stringifyJson } from "./json.js";
import { decodeMedia, encodeMedia, Media, type ReceivedMedia } from "./media.js";
import type * as proto from "./proto.js";
import { decodeTable, encodeTable, TableFile } from "./table.js";

/** As an input, copies a value out of an earlier run without downloading it. */
export class Reference {
  constructor(
    readonly runId: string,
    readonly key: string,
  ) {}
}

/**
 * A string is text, a `TableFile` a table, a `Media` an image or a PDF, and a `Reference` another run's value. All
 * else is sent as JSON.
 */
export type Input = string | number | bigint | boolean | null | object;

/** Text, JSON, a table or a `Media`. */
export type Value = JsonValue | TableFile | ReceivedMedia;

export function encodeValue(input: Input): MessageInitShape<typeof proto.ValueSchema> {
  if (typeof input === "string") return { kind: { case: "text", value: input } };
  if (input instanceof TableFile) return { kind: { case: "table", value: encodeTable(input) } };
  if (input instanceof Media) return { kind: { case: "media", value: encodeMedia(input) } };
  if (input instanceof Reference) return { kind: { case: "reference", value: { runId: input.runId, key: input.key } } };
  return { kind: { case: "json", value: stringifyJson(input) } };
}

/** Joins the pieces of one value, which are all of one kind. */
export function decodeValue(pieces: proto.Value[]): Value {
  const kinds = pieces.map(({ kind }) => kind);
  const text = () => kinds.map(({ value }) => (typeof value === "string" ? value : "")).join("");
  const [first] = kinds;
  if (first?.case === "text") return text();
  if (first?.case === "json") return parseJson(text());
  if (first?.case === "table") {
    const table = decodeTable(kinds.flatMap((kind) => (kind.case === "table" ? [kind.value] : [])));
    if (table) return table;
  }
  if (first?.case === "media") return decodeMedia(kinds.flatMap((kind) => (kind.case === "media" ? [kind.value] : [])));
  throw new TypeError("the value is of a kind that this version of the client does not know");
}
