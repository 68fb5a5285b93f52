import { randomUuid } from "./client-internals";

/** The ids of the commands that may or may not have arrived, by their content. */
const unanswered = new Map<string, string>();

/**
 * Gives a command an id, and the same one if it is sent again unchanged after a failure. So a person who presses the
 * button again, not knowing whether the first try arrived, starts nothing twice.
 */
export async function withRequestId<T>(content: unknown[], send: (requestId: string) => Promise<T>): Promise<T> {
  const key = JSON.stringify(content);
  const id = unanswered.get(key) ?? randomUuid();
  unanswered.set(key, id);
  const answer = await send(id);
  unanswered.delete(key);
  return answer;
}
