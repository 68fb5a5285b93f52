import { Observable, useObserved } from "../store";

const drafts = new Map<string, unknown>();
const changes = new Observable();

export interface Draft<T> {
  value: T;
  set: (value: T) => void;
  /** For after a wait, during which more may have been typed. */
  update: (change: (now: T) => T) => void;
  clear: () => void;
}

/** What has been typed and not sent. It lasts as long as the tab, so a look at another view loses nothing. */
export function useDraft<T>(key: string, empty: T): Draft<T> {
  useObserved(changes);
  const now = () => (drafts.has(key) ? (drafts.get(key) as T) : empty);
  const set = (value: T) => {
    drafts.set(key, value);
    changes.notify();
  };
  const clear = () => {
    drafts.delete(key);
    changes.notify();
  };
  return { value: now(), set, update: (change) => set(change(now())), clear };
}

/** What is left of a box's text once `sent` has been sent from it. */
export function afterSending(sent: string): (now: string) => string {
  return (now) => (now.startsWith(sent) ? now.slice(sent.length) : now);
}
