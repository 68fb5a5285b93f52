import { readFile } from "node:fs/promises";
import { extname } from "node:path";

import type { MessageInitShape } from "@bufbuild/protobuf";

import { type JsonValue, parseJson, stringifyJson } from "./json.js";
import { decodeMedia, encodeMedia, Media, type ReceivedMedia } from "./media.js";
import * as proto from "./proto.js";

const FORMATS = {
  csv: proto.TableFormat.CSV,
  tsv: proto.TableFormat.TSV,
  xlsx: proto.TableFormat.XLSX,
  parquet: proto.TableFormat.PARQUET,
};
type Format = keyof typeof FORMATS;

/** A table file, as it was saved. The server reads it. */
export class TableFile {
  constructor(
    readonly format: Format,
    readonly data: Uint8Array,
  ) {}

  /** Reads a file, whose suffix gives the format. */
  static async read(path: string): Promise<TableFile> {
    const format = extname(path).slice(1).toLowerCase();
    if (!Object.hasOwn(FORMATS, format)) throw new TypeError(`${path} is not a .csv, .tsv, .xlsx or .parquet file`);
    return new TableFile(format as Format, await readFile(path));
  }
}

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
  if (input instanceof TableFile) {
    return { kind: { case: "table", value: { format: FORMATS[input.format], data: input.data } } };
  }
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
    const format = (Object.keys(FORMATS) as Format[]).find((name) => FORMATS[name] === first.value.format);
    const data = Buffer.concat(kinds.flatMap((kind) => (kind.case === "table" ? [kind.value.data] : [])));
    if (format) return new TableFile(format, data);
  }
  if (first?.case === "media") return decodeMedia(kinds.flatMap((kind) => (kind.case === "media" ? [kind.value] : [])));
  throw new TypeError("the value is of a kind that this version of the client does not know");
}
