import { context, trace } from "@opentelemetry/api";
import { StackContextManager } from "@opentelemetry/sdk-trace-web";
import { Client, type ClientOptions, type Question, type Reply, type TenterError, type Thread } from "tenter";

import { CONVERSATION, failureOf, GOALS, PARENT, type Refusal, type Story } from "./story.js";

context.setGlobalContextManager(new StackContextManager().enable());

export async function ourStory(options?: ClientOptions): Promise<Story> {
  const client = new Client(options);
  let question = "";
  function onQuestion({ text }: Question): string {
    question = text;
    return "Ultramarine.";
  }
  const chat = client.conversation(CONVERSATION, { onQuestion });
  const task = await context.with(trace.setSpanContext(context.active(), PARENT), () => chat.send(GOALS.task));
  const text = await read(task).whole;
  const followUp = await chat.send(GOALS.followUp);
  return {
    task: { runId: task.runId, question, text, output: (await task.result()).output },
    followUp: { runId: followUp.runId, text: await read(followUp).whole },
    cancelled: await cancelInMidAnswer(await client.spawn(GOALS.stalled, { deltas: true })),
    refusals: {
      streaming: explain(await failureOf(client.spawn("Go.", { profile: "nobody" }))),
      unary: explain(await failureOf(client.getRun("0".repeat(32)))),
    },
  };
}

/** Reads a reply in the background. */
export function read(reply: Reply): { runId: string; pieces: string[]; whole: Promise<string> } {
  const pieces: string[] = [];
  async function whole(): Promise<string> {
    for await (const piece of reply) pieces.push(piece);
    return pieces.join("");
  }
  return { runId: reply.runId, pieces, whole: whole() };
}

/** Reads a thread in the background. */
export function follow(thread: Thread): { seqs: number[]; kinds: unknown[]; ended: Promise<void> } {
  const seqs: number[] = [];
  const kinds: unknown[] = [];
  async function toEnd(): Promise<void> {
    for await (const update of thread) {
      if (update.type !== "event") continue;
      seqs.push(Number(update.event.seq));
      kinds.push(update.event.kind.case);
    }
  }
  return { seqs, kinds, ended: toEnd() };
}

async function cancelInMidAnswer(thread: Thread): Promise<Story["cancelled"]> {
  let text = "";
  for await (const update of thread) {
    if (update.type !== "delta") continue;
    text += update.delta.text;
    await thread.cancel();
  }
  return { text, outcome: (await thread.result()).outcome };
}

function explain(error: unknown): Refusal {
  const { code, reason } = error as TenterError;
  return { code, reason };
}
