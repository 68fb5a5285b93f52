import { create, type DescMethod, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { base64Decode } from "@bufbuild/protobuf/wire";
import { AnySchema } from "@bufbuild/protobuf/wkt";
import grpcWeb from "grpc-web";

import { fields, reasonOf, type Wire } from "./wire.js";

const STATUS_DETAILS = 3;

/** Google's client. It streams only in text mode, so binary can be chosen just for unary calls. */
export function grpcWebWire(server: string, headers: Record<string, string>, unaryFormat: "text" | "binary"): Wire {
  const urlOf = (method: DescMethod) => `${server}/${method.parent.typeName}/${method.name}`;
  return {
    async unary(method, request) {
      const client = new grpcWeb.GrpcWebClientBase({ format: unaryFormat });
      return (await client.unaryCall(urlOf(method), request, headers, describe(method))) as never;
    },
    async *stream(method, request) {
      const client = new grpcWeb.GrpcWebClientBase({ format: "text" });
      const call = client.serverStreaming(urlOf(method), request, headers, describe(method));
      const reader = new ReadableStream<unknown>({
        start(queue) {
          call.on("data", (message) => queue.enqueue(message));
          call.on("error", (error) => queue.error(error));
          call.on("status", ({ code }) => code === 0 && queue.close());
        },
      }).getReader();
      for (let next; !(next = await reader.read()).done;) yield next.value as never;
    },
    explain(error) {
      const { code, metadata } = error as grpcWeb.RpcError;
      const status = base64Decode(metadata["grpc-status-details-bin"] ?? "");
      const details = fields(status, STATUS_DETAILS).map((any) => fromBinary(AnySchema, any));
      const info = details.find(({ typeUrl }) => typeUrl.endsWith("/google.rpc.ErrorInfo"));
      const [name = ""] = Object.entries(grpcWeb.StatusCode).find(([, number]) => number === code) ?? [];
      return { code: name, reason: reasonOf(info?.value) };
    },
  };
}

function describe({ name, methodKind, input, output }: DescMethod): grpcWeb.MethodDescriptor<unknown, unknown> {
  return new grpcWeb.MethodDescriptor<unknown, unknown>(
    name,
    methodKind === "unary" ? grpcWeb.MethodType.UNARY : grpcWeb.MethodType.SERVER_STREAMING,
    Object,
    Object,
    (request: MessageInitShape<typeof input>) => toBinary(input, create(input, request)),
    (bytes: Uint8Array) => fromBinary(output, bytes),
  );
}
