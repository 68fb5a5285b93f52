import { useEffect, useReducer } from "preact/hooks";

import { moment, msOf, relative, type Timestamp } from "../format";

/** The time, with a redraw every `ms`, if that is set. */
export function useNow(ms: number | undefined): number {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    if (ms === undefined) return undefined;
    const timer = setInterval(() => redraw(undefined), ms);
    return () => clearInterval(timer);
  }, [ms, redraw]);
  return Date.now();
}

export function RelativeTime({ time }: { time: Timestamp | undefined }) {
  const now = useNow(30_000);
  const ms = msOf(time);
  return (
    <time dateTime={new Date(ms).toISOString()} title={moment(ms)}>
      {relative(ms, now)}
    </time>
  );
}
