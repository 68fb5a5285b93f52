import type { MessageInitShape } from "@bufbuild/protobuf";

import { joinBytes } from "./bytes.js";
import { printable } from "./printable.js";
import * as proto from "./proto.js";

const FORMATS = {
  csv: proto.TableFormat.CSV,
  tsv: proto.TableFormat.TSV,
  xlsx: proto.TableFormat.XLSX,
  parquet: proto.TableFormat.PARQUET,
};
type Format = keyof typeof FORMATS;

/** How to read a table file. The server works out what is unset, and refuses what the format has no use for. */
export interface TableSettings {
  /** CSV and TSV: one ASCII character, such as `;`, a tab or a space. */
  separator?: string | undefined;
  /** The line or row that names the columns, from 1. Those above it are skipped. */
  headerLine?: number | undefined;
  /** No line names the columns, so they are `column_1`, `column_2` and so on. */
  noHeader?: boolean | undefined;
  /** The first line or row of data. Those between the header and it, such as units, are not read. */
  firstDataLine?: number | undefined;
  /**
   * The last line or row of data; it may be past the end. Those below it are not read, and none up to it is skipped as
   * a note, a comment or a total.
   */
  lastDataLine?: number | undefined;
  /** XLSX: a sheet's name, or else its number from 1. It is kept as a string. */
  sheet?: string | number | undefined;
  /** `.` or `,`. The other may group thousands. */
  decimalMark?: string | undefined;
  /** How to read a date such as `01/02/03`. */
  dateOrder?: proto.DateOrder | undefined;
  /** The texts that stand for no value, in place of the usual ones such as `NA`. With `[]`, only blanks are missing. */
  missingValues?: readonly string[] | undefined;
  /** CSV and TSV: a WHATWG label, such as `windows-1252`. The default is UTF-8, and a byte-order mark overrides either. */
  encoding?: string | undefined;
}

/** A table file, as it was saved. The server reads it. */
export class TableFile {
  /** Only those that are set, and absent if none is. */
  declare readonly settings?: TableSettings;

  constructor(
    readonly format: Format,
    readonly data: Uint8Array,
    settings?: TableSettings,
  ) {
    const set = settings && onlySet(settings);
    if (set) this.settings = set;
    printable(this);
  }
}

export function isFormat(name: string): name is Format {
  return Object.hasOwn(FORMATS, name);
}

export function encodeTable({ format, data, settings }: TableFile): MessageInitShape<typeof proto.TableSchema> {
  const missingValues = settings?.missingValues && { names: [...settings.missingValues] };
  const sheet = settings?.sheet?.toString();
  return { format: FORMATS[format], data, settings: settings && { ...settings, sheet, missingValues } };
}

/** Undefined for a format that this client does not know. */
export function decodeTable(pieces: proto.Table[]): TableFile | undefined {
  const [first] = pieces;
  const format = (Object.keys(FORMATS) as Format[]).find((name) => FORMATS[name] === first?.format);
  const settings = first?.settings && { ...first.settings, missingValues: first.settings.missingValues?.names };
  return format && new TableFile(format, joinBytes(pieces.map(({ data }) => data)), settings);
}

/** Drops what the server takes for unset, so that a table which comes back equals the one that was sent. */
function onlySet(settings: TableSettings): TableSettings | undefined {
  const all = {
    separator: settings.separator,
    headerLine: settings.headerLine,
    noHeader: settings.noHeader,
    firstDataLine: settings.firstDataLine,
    lastDataLine: settings.lastDataLine,
    sheet: settings.sheet?.toString(),
    decimalMark: settings.decimalMark,
    dateOrder: settings.dateOrder,
    missingValues: settings.missingValues,
    encoding: settings.encoding,
  };
  const set = Object.entries(all).filter(([, value]) => value);
  return set.length > 0 ? Object.fromEntries(set) : undefined;
}
