import { useEffect, useState } from "preact/hooks";

export interface Following {
  /** Why the server would not go on. */
  error: unknown;
  retry: () => void;
}

/** Runs `follow` for as long as the component is drawn, and anew when that function changes. */
export function useFollowing(follow: (signal: AbortSignal) => Promise<void>): Following {
  const [error, setError] = useState<unknown>(undefined);
  const [tries, setTries] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    setError(undefined);
    follow(stop.signal).catch((refusal: unknown) => setError(refusal));
    return () => stop.abort();
  }, [follow, tries]);
  return { error, retry: () => setTries(tries + 1) };
}
