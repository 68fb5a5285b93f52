import { Code, ConnectError, type Transport } from "@connectrpc/connect";

import { reasonOf, type Wire } from "./wire.js";

/** Over any transport of `@connectrpc/connect-web`. */
export function connectWire(transport: Transport, headers: Record<string, string>): Wire {
  return {
    async unary(method, request) {
      return (await transport.unary(method, undefined, undefined, headers, request)).message;
    },
    async *stream(method, request) {
      yield* (await transport.stream(method, undefined, undefined, headers, only(request))).message;
    },
    explain(error) {
      const { code, details } = ConnectError.from(error);
      const info = details.find((detail) => "type" in detail && detail.type === "google.rpc.ErrorInfo");
      return {
        code: Code[code].replace(/\B[A-Z]/g, "_$&").toUpperCase(),
        reason: reasonOf(info?.value as Uint8Array | undefined),
      };
    },
  };
}

async function* only<T>(item: T): AsyncGenerator<T, void> {
  yield await Promise.resolve(item);
}
