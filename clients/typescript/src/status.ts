// Reads google.rpc.Status by hand: three small messages do not justify a dependency on all of Google's protos.
import { fromBinary } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { AnySchema, durationMs, DurationSchema } from "@bufbuild/protobuf/wkt";
import { type ServiceError, status } from "@grpc/grpc-js";

import { type Details, TenterError } from "./errors.js";

const STATUS = { details: 3 };
const ERROR_INFO = { reason: 1, domain: 2, metadata: 3 };
const MAP_ENTRY = { key: 1, value: 2 };
const RETRY_INFO = { delay: 1 };

export function fromStatus({ code, details: message, metadata }: ServiceError): TenterError {
  const name = (status[code] as keyof typeof status | undefined) ?? "UNKNOWN";
  const [encoded] = metadata.get("grpc-status-details-bin");
  try {
    return new TenterError(name, message, encoded instanceof Uint8Array ? readDetails(encoded) : {});
  } catch {
    // Details that cannot be read must not hide the status itself.
    return new TenterError(name, message);
  }
}

function readDetails(encoded: Uint8Array): Details {
  const details: Details = {};
  for (const any of fields(encoded, STATUS.details)) {
    const { typeUrl, value } = fromBinary(AnySchema, any);
    if (typeUrl.endsWith("/google.rpc.ErrorInfo") && text(value, ERROR_INFO.domain) === "tenter") {
      details.metadata = Object.fromEntries(
        fields(value, ERROR_INFO.metadata).map((entry) => [text(entry, MAP_ENTRY.key), text(entry, MAP_ENTRY.value)]),
      );
      details.reason = text(value, ERROR_INFO.reason);
      details.field = details.metadata.field;
    } else if (typeUrl.endsWith("/google.rpc.RetryInfo")) {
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
