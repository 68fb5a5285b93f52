import type { MessageInitShape } from "@bufbuild/protobuf";

import { type JsonValue, parseJson, stringifyJson } from "../json.js";
import { decodeMedia, encodeMedia, Media, type ReceivedMedia } from "../media.js";
import { printable } from "../printable.js";
import type * as proto from "../proto.js";
import { TableFile } from "../table.js";
import { Reference } from "../values.js";

/** Dates are strings in ISO 8601. */
export type Cell = null | boolean | number | string;

export interface Column {
  name: string;
  /** `boolean`, `numeric`, `datetime`, `categorical` or `text`. Only the server sets it. */
  kind?: string;
  cells: Cell[];
}

/** A table as a worker gets and returns it: the server has read the file already. */
export class Frame {
  constructor(readonly columns: Column[]) {}

  rows(): Record<string, Cell>[] {
    const row = (i: number) => Object.fromEntries(this.columns.map(({ name, cells }) => [name, cells[i] ?? null]));
    return Array.from({ length: this.columns[0]?.cells.length ?? 0 }, (_, i) => row(i));
  }
}

/** Text, JSON, a table or a `Media`. */
export type Data = JsonValue | Frame | ReceivedMedia;

export function decodeInputs(inputs: proto.Call["inputs"]): Record<string, Data> {
  const byName = Object.fromEntries(inputs.map(({ name, data }) => [name, decodeData(data)]));
  return Object.values(byName).some((data) => typeof data === "bigint") ? printable(byName) : byName;
}

function decodeData(data: proto.Data | undefined): Data {
  switch (data?.kind.case) {
    case "text":
      return data.kind.value;
    case "json":
      return parseJson(data.kind.value);
    case "frame": {
      const { columns } = data.kind.value;
      return new Frame(columns.map(({ name, kind, cells }) => ({ name, kind, cells: JSON.parse(cells) as Cell[] })));
    }
    case "media":
      return decodeMedia([data.kind.value]);
    case undefined:
      return null;
  }
}

export function encodeData(output: unknown): MessageInitShape<typeof proto.DataSchema> {
  if (typeof output === "string") return { kind: { case: "text", value: output } };
  if (output instanceof Frame) {
    const columns = output.columns.map(({ name, cells }) => ({ name, cells: stringifyJson(cells) }));
    return { kind: { case: "frame", value: { columns } } };
  }
  if (output instanceof Media) return { kind: { case: "media", value: encodeMedia(output) } };
  if (output instanceof TableFile || output instanceof Reference) {
    throw new TypeError(`a worker returns text, JSON, a Frame or a Media, and not a ${output.constructor.name}`);
  }
  return { kind: { case: "json", value: stringifyJson(output ?? null) } };
}
