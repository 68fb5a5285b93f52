// What each client does: a task with a question, a follow-up, a task that it cancels, and two calls that are refused.

export const CONVERSATION = "c1";
export const GOALS = { task: "Paint the door.", followUp: "Thanks.", stalled: "Stall." };

/** The caller's span. */
export const PARENT = { traceId: "4bf92f3577b34da6a3ce929d0e0e4736", spanId: "00f067aa0ba902b7", traceFlags: 1 };

export interface Refusal {
  code: string;
  reason: string | undefined;
}

/** What the page saw. */
export interface Story {
  task: { runId: string; question: string; text: string; output: unknown };
  followUp: { runId: string; text: string };
  /** Its model never finishes, so `text` can only have come while the stream was open. */
  cancelled: { text: string; outcome: number | undefined };
  refusals: { streaming: Refusal; unary: Refusal };
}

/** What a call rejects with. */
export async function failureOf(call: Promise<unknown>): Promise<unknown> {
  try {
    await call;
  } catch (error) {
    return error;
  }
  throw new Error("the call was not refused");
}
