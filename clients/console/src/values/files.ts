// Files as the inputs of a run. A file's kind follows from its name, as on the command line.
import { type Input, Json, Media, parseJson, TableFile } from "tenter/web";

import { messageOf } from "../api/client-internals";
import { bytes, revealedName } from "../format";

const TABLES = ["csv", "tsv", "xlsx", "parquet"] as const;
/** A file with one of these suffixes is never text. The server says so if it is of a kind that models do not take. */
const MEDIA = ["png", "jpg", "jpeg", "gif", "webp", "pdf", "avif", "bmp", "heic", "tif", "tiff"];
/** The most that a request can be by default. A larger file is refused before it fills the tab's memory. */
const MAX_BYTES = 128 << 20;

/** A name for the input that `file` becomes, which is none of those `taken`. The server keeps `history` for itself. */
export function inputNameOf(file: File, taken: readonly string[]): string {
  const stem = file.name.replace(/\.[^.]*$/, "").replace(/[^A-Za-z0-9_-]+/g, "_");
  const base = stem.replace(/^_|_$/g, "").slice(0, 56) || "file";
  let name = base;
  for (let number = 2; name === "history" || taken.includes(name); number++) name = `${base}_${number}`;
  return name;
}

export async function inputOf(file: File): Promise<Input> {
  try {
    return await read(file);
  } catch (error) {
    throw new Error(`Cannot use ${revealedName(file.name)}: ${messageOf(error)}`, { cause: error });
  }
}

async function read(file: File): Promise<Input> {
  if (file.size > MAX_BYTES) throw new Error(`it is larger than ${bytes(MAX_BYTES)}`);
  const suffix = /\.([^.]*)$/.exec(file.name)?.[1]?.toLowerCase() ?? "";
  const format = TABLES.find((known) => known === suffix);
  if (format) return new TableFile(format, new Uint8Array(await file.arrayBuffer()));
  if (MEDIA.includes(suffix)) return new Media(new Uint8Array(await file.arrayBuffer()), file.name);
  if (suffix === "xls" || suffix === "ods") throw new Error("save this spreadsheet as .xlsx or .csv");
  const text = await readText(file);
  if (suffix === "json") return new Json(parseJson(text));
  if (suffix !== "jsonl" && suffix !== "ndjson") return text;
  return text.split("\n").flatMap((line, index) => (line.trim() ? [parseLine(line, index + 1)] : []));
}

/** Of the ways to read a file, only `FileReader` honours a byte-order mark of UTF-16. */
async function readText(file: File): Promise<string> {
  const reader = new FileReader();
  const text = await new Promise<string>((resolve, reject) => {
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error ?? new Error("it cannot be read"));
    reader.readAsText(file, "utf-8");
  });
  if (text.includes("\0"))
    throw new Error("it is no text, table, image or PDF; if it is UTF-16 text, save it as UTF-8");
  const lines = text.split(/\r\n?|\n/);
  const damaged = lines.findIndex((line) => line.includes("\ufffd"));
  if (damaged >= 0) throw new Error(`line ${damaged + 1} is not UTF-8; save it as UTF-8`);
  return lines.join("\n");
}

function parseLine(line: string, number: number): unknown {
  try {
    return parseJson(line);
  } catch (error) {
    throw new Error(`line ${number} is no JSON`, { cause: error });
  }
}
