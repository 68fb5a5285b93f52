import { createContext } from "preact";
import { useContext } from "preact/hooks";

import type { Entry } from "./log/entry";
import type { RunLog } from "./log/run-log";

/** What all the parts of a run's page share. It stays the same object as the log grows. */
export interface RunView {
  log: RunLog;
  /** The server says so, although the log may not have been read that far. */
  hasEnded: boolean;
  maySteer: boolean;
  mayOperate: boolean;
  forkAt: (entry: Entry) => void;
}

export const RunContext = createContext<RunView | undefined>(undefined);

export function useRun(): RunView {
  const view = useContext(RunContext);
  if (!view) throw new Error("there is no run above this component");
  return view;
}
