import type { MessageInitShape } from "@bufbuild/protobuf";
import { createConnectTransport, createGrpcWebTransport } from "@connectrpc/connect-web";
import { proto } from "tenter";

import { connectWire } from "./connect-web.js";
import { grpcWebWire } from "./grpc-web.js";
import { CONVERSATION, failureOf, GOALS, PARENT, type Story } from "./story.js";
import type { Wire } from "./wire.js";

const rpc = proto.AgentService.method;
const HEADERS = { traceparent: `00-${PARENT.traceId}-${PARENT.spanId}-01` };

const WIRES = {
  "connect-web with JSON": (baseUrl) => connectWire(createConnectTransport({ baseUrl }), HEADERS),
  "connect-web with binary": (baseUrl) =>
    connectWire(createConnectTransport({ baseUrl, useBinaryFormat: true }), HEADERS),
  "connect-web with gRPC-Web": (baseUrl) => connectWire(createGrpcWebTransport({ baseUrl }), HEADERS),
  "connect-web with gRPC-Web in JSON": (baseUrl) =>
    connectWire(createGrpcWebTransport({ baseUrl, useBinaryFormat: false }), HEADERS),
  "grpc-web with text": (server) => grpcWebWire(server, HEADERS, "text"),
  "grpc-web with binary unary calls": (server) => grpcWebWire(server, HEADERS, "binary"),
} satisfies Record<string, (server: string) => Wire>;

export type TheirClient = keyof typeof WIRES;

export async function theirStory(client: TheirClient, server: string): Promise<Story> {
  const wire = WIRES[client](server);
  const turn = { conversationId: CONVERSATION, interactive: true };
  const task = await spawn(wire, { ...turn, assignment: { goal: GOALS.task } });
  const followUp = await spawn(wire, { ...turn, assignment: { goal: GOALS.followUp } });
  const cancelled = await spawn(wire, { assignment: { goal: GOALS.stalled } }, async ({ threadId }) => {
    const kinds = [];
    for await (const { kind } of wire.stream(rpc.cancel, { threadId })) {
      if (kind.case === "event") kinds.push(kind.value.kind.case);
    }
    if (kinds.at(-1) !== "ended") throw new Error(`Cancel ended with ${kinds.join()}`);
  });
  return {
    task: { runId: task.runId, question: task.question, text: task.text, output: task.result?.output?.kind.value },
    followUp: { runId: followUp.runId, text: followUp.text },
    cancelled: { text: cancelled.text, outcome: cancelled.result?.outcome },
    refusals: {
      streaming: wire.explain(await failureOf(spawn(wire, { profile: "nobody", assignment: { goal: "Go." } }))),
      unary: wire.explain(await failureOf(wire.unary(rpc.getRun, { runId: "0".repeat(32) }))),
    },
  };
}

/** Reads a run to the end of its stream, and answers its question. */
async function spawn(
  wire: Wire,
  request: Omit<MessageInitShape<typeof proto.SpawnRequestSchema>, "$typeName">,
  onDelta?: (delta: proto.Delta) => Promise<void>,
) {
  const seen = { runId: "", question: "", text: "", result: undefined as proto.ThreadResult | undefined };
  let seq = 0n;
  for await (const { kind: update } of wire.stream(rpc.spawn, { ...request, deltas: true })) {
    if (update.case === "delta") {
      seen.text += update.value.text;
      await onDelta?.(update.value);
    } else if (update.case === "event") {
      const { kind, runId, traceId } = update.value;
      if (update.value.seq !== ++seq) throw new Error(`the event ${seq} is missing`);
      if (traceId !== PARENT.traceId) throw new Error(`the event ${seq} is in the trace "${traceId}"`);
      seen.runId = runId;
      if (kind.case === "ended") seen.result = kind.value.result;
      if (kind.case !== "questionAsked") continue;
      seen.question = kind.value.question;
      await wire.unary(rpc.answer, { questionId: kind.value.questionId, text: "Ultramarine." });
    }
  }
  return seen;
}
