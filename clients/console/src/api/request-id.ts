/** `crypto.randomUUID` is missing on a page that came over plain HTTP from another machine. */
function randomId(): string {
  return [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** The ids of the commands that may or may not have arrived, by their content. */
const unanswered = new Map<string, string>();

/**
 * Gives a command an id, and the same one if it is sent again unchanged after a failure. So a person who presses the
 * button again, not knowing whether the first try arrived, starts nothing twice.
 */
export async function once<T>(content: unknown[], send: (requestId: string) => Promise<T>): Promise<T> {
  const key = JSON.stringify(content);
  const id = unanswered.get(key) ?? randomId();
  unanswered.set(key, id);
  const answer = await send(id);
  unanswered.delete(key);
  return answer;
}
