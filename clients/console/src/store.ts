// State that lives outside the components, and that they draw again for.
import { useLayoutEffect, useReducer } from "preact/hooks";

/** Something that changes in place and says so. */
export class Observable {
  /** Rises with each change. */
  version = 0;
  readonly #listeners = new Set<() => void>();

  /** Returns the function that stops the listening. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  notify(): void {
    this.version++;
    for (const listener of [...this.#listeners]) listener();
  }
}

export class Store<T> extends Observable {
  #value: T;

  constructor(value: T) {
    super();
    this.#value = value;
  }

  get(): T {
    return this.#value;
  }

  set(value: T): void {
    if (Object.is(value, this.#value)) return;
    this.#value = value;
    this.notify();
  }
}

/** Draws the component again whenever `source` changes. */
export function useObserved(source: Observable): void {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useLayoutEffect(() => source.subscribe(() => redraw(undefined)), [source, redraw]);
}

export function useStore<T>(store: Store<T>): T {
  useObserved(store);
  return store.get();
}
