// The errors of the Connect protocol, and those of whatever else answers at the server's address.
import { base64Decode } from "@bufbuild/protobuf/wire";

import { type Code, CODES, TenterError } from "../errors.js";
import { errorWithDetails } from "../status.js";

interface ConnectError {
  code?: unknown;
  message?: unknown;
  details?: { type: string; value: string }[];
}

const BY_HTTP_STATUS: Partial<Record<number, Code>> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  408: "UNAVAILABLE",
  413: "RESOURCE_EXHAUSTED",
  429: "UNAVAILABLE",
  502: "UNAVAILABLE",
  503: "UNAVAILABLE",
  504: "UNAVAILABLE",
};

/** For a response that is not the answer to the call. */
export function fromResponse(status: number, body: Uint8Array): TenterError {
  const refusal = fromConnect(parseObject(body));
  // A gateway's own JSON may have a `code` too, and must not hide that it lost the server.
  if (refusal && (refusal.reason || BY_HTTP_STATUS[status] !== "UNAVAILABLE")) return refusal;
  // Trying again cannot mend a wrong address. The body is not quoted, since a proxy's page may show the token.
  const code = BY_HTTP_STATUS[status] ?? (status >= 500 ? "UNKNOWN" : "UNIMPLEMENTED");
  // A browser hides the status of a redirect.
  const answer = status ? `HTTP ${status}` : "a redirect";
  return new TenterError(code, `the server's address answered with ${answer}, and not as Tenter does`);
}

/** For the last envelope of a stream. Undefined if the stream ended OK. */
export function fromEnd(data: Uint8Array): TenterError | undefined {
  const end: { error?: ConnectError | null } | undefined = parseObject(data);
  if (end && !end.error) return undefined;
  return fromConnect(end?.error ?? undefined) ?? new TenterError("UNKNOWN", "the stream's end cannot be read");
}

function fromConnect({ code, message, details = [] }: ConnectError = {}): TenterError | undefined {
  // Connect spells this one with one L.
  const name = CODES.find((name) => name.toLowerCase().replace("cancelled", "canceled") === code);
  if (!name || name === "OK") return undefined;
  return errorWithDetails(name, typeof message === "string" ? message : "", () =>
    details.map(({ type, value }) => ({ type, value: base64Decode(value) })),
  );
}

function parseObject(json: Uint8Array): object | undefined {
  try {
    const parsed: unknown = JSON.parse(new TextDecoder().decode(json));
    return typeof parsed === "object" && parsed ? parsed : undefined;
  } catch {
    return undefined;
  }
}
