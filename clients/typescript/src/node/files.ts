// Gives `Media` and `TableFile` their `read`. Subclasses would not do, since values from the server must be instances.
import { readFile } from "node:fs/promises";
import { basename, extname } from "node:path";

import * as media from "../media.js";
import * as table from "../table.js";

async function readMedia(path: string): Promise<Media> {
  return new media.Media(await readFile(path), basename(path));
}

// eslint-disable-next-line @typescript-eslint/unified-signatures -- An optional parameter would refuse `map`'s index.
function readTable(path: string, settings: table.TableSettings | undefined): Promise<TableFile>;
function readTable(path: string): Promise<TableFile>;
async function readTable(path: string, settings?: table.TableSettings): Promise<TableFile> {
  const format = extname(path).slice(1).toLowerCase();
  if (!table.isFormat(format)) throw new TypeError(`${path} is not a .csv, .tsv, .xlsx or .parquet file`);
  return new table.TableFile(format, await readFile(path), settings);
}

/** A PNG, JPEG, GIF, WebP or PDF file of at most 20 MiB. A model is shown it as such. */
export type Media = media.Media;
export const Media = Object.assign(media.Media, {
  /** Reads a file, and keeps its name without the folders. */
  read: readMedia,
});

/** A table file, as it was saved. The server reads it. */
export type TableFile = table.TableFile;
export const TableFile = Object.assign(table.TableFile, {
  /** Reads a file, whose suffix gives the format. */
  read: readTable,
});
