import { useRef } from "preact/hooks";

/** `crypto.randomUUID` is missing on a page that came over plain HTTP from another machine. */
export function randomId(): string {
  return [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * Gives each command an id, and the same one again if it is sent again unchanged after a failure. So a person who
 * presses the button again, not knowing whether the first try arrived, starts nothing twice.
 */
export function useRequestId(): <T>(content: unknown, send: (requestId: string) => Promise<T>) => Promise<T> {
  const unanswered = useRef<{ content: string; id: string } | undefined>(undefined);
  return async (given, send) => {
    const content = JSON.stringify(given);
    if (unanswered.current?.content !== content) unanswered.current = { content, id: randomId() };
    const answer = await send(unanswered.current.id);
    unanswered.current = undefined;
    return answer;
  };
}
