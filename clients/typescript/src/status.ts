// Reads google.rpc.Status by hand: three small messages do not justify a dependency on all of Google's protos.
import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { AnySchema, durationMs, DurationSchema } from "@bufbuild/protobuf/wkt";

import { type Code, type Details, TenterError } from "./errors.js";

const STATUS = { details: 3 };
const ERROR_INFO = { reason: 1, domain: 2, metadata: 3 };
const MAP_ENTRY = { key: 1, value: 2 };
const RETRY_INFO = { delay: 1 };

/** One message that comes with an error, under its full name. */
export interface Detail {
  type: string;
  value: Uint8Array;
}

export function errorWithDetails(code: Code, message: string, decode: () => Detail[]): TenterError {
  try {
    return new TenterError(code, message, readDetails(decode()));
  } catch {
    // Details that cannot be read must not hide the status itself.
    return new TenterError(code, message);
  }
}

export function detailsOfStatus(status: Uint8Array): Detail[] {
  return fields(status, STATUS.details).map((any) => {
    const { typeUrl, value } = fromBinary(AnySchema, any);
    return { type: typeUrl.slice(typeUrl.lastIndexOf("/") + 1), value };
  });
}

function readDetails(messages: Detail[]): Details {
  const details: Details = {};
  for (const { type, value } of messages) {
    if (type === "google.rpc.ErrorInfo" && text(value, ERROR_INFO.domain) === "tenter") {
      details.metadata = Object.fromEntries(
        fields(value, ERROR_INFO.metadata).map((entry) => [text(entry, MAP_ENTRY.key), text(entry, MAP_ENTRY.value)]),
      );
      details.reason = text(value, ERROR_INFO.reason);
      details.field = details.metadata.field;
    } else if (type === "google.rpc.RetryInfo") {
      const [delay] = fields(value, RETRY_INFO.delay);
      details.retryAfterMs = delay && durationMs(fromBinary(DurationSchema, delay));
    }
  }
  return details;
}

/** Each occurrence of a field that is a string or a message. */
function fields(message: Uint8Array, wanted: number): Uint8Array[] {
  const reader = new BinaryReader(message);
  const found = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === wanted && type === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(type, number);
  }
  return found;
}

function text(message: Uint8Array, field: number): string {
  return new TextDecoder().decode(fields(message, field)[0]);
}
