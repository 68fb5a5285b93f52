import { useRef, useState } from "preact/hooks";

import { tokenRefusal } from "./connection";
import { needsToken } from "./errors";

export interface Action {
  isBusy: boolean;
  /** Why the last try failed. */
  error: unknown;
  /** Does nothing while an earlier try is under way, so a double click sends one command. */
  run: (work: () => Promise<unknown>) => void;
}

/** The state of a button that sends a command. */
export function useAction(): Action {
  const [state, setState] = useState<{ isBusy: boolean; error: unknown }>({ isBusy: false, error: undefined });
  const isUnderWay = useRef(false);
  const attempt = async (work: () => Promise<unknown>) => {
    let error: unknown;
    isUnderWay.current = true;
    setState({ isBusy: true, error });
    try {
      await work();
    } catch (failure) {
      if (needsToken(failure)) tokenRefusal.set(failure);
      error = failure;
    }
    isUnderWay.current = false;
    setState({ isBusy: false, error });
  };
  return { ...state, run: (work) => void (isUnderWay.current || attempt(work)) };
}
