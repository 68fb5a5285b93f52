import { useMemo } from "preact/hooks";

import { type Load, useLoad } from "./use-load";

const PAGE = 50;

export interface Page<T> {
  items: T[];
  hasMore: boolean;
}

export interface List<T> {
  load: Load<Page<T>>;
  showMore: () => void;
}

/** Lists items, in pages of `pageSize`, only as far as they are read. */
type Lister<T> = (options: { pageSize: number; signal: AbortSignal }) => AsyncIterable<T>;

async function firstOf<T>(count: number, all: AsyncIterable<T>): Promise<Page<T>> {
  const items: T[] = [];
  for await (const item of all) {
    if (items.length === count) return { items, hasMore: true };
    items.push(item);
  }
  return { items, hasMore: false };
}

/** The start of a list, which grows on request. Each reload reads all that is shown, so nothing shown goes stale. */
export function useList<T>(list: Lister<T>, inputs: unknown[]): List<T> {
  // The count lives with the function, so that new inputs start again from one page.
  // eslint-disable-next-line react-hooks/exhaustive-deps -- The linter checks `inputs` where this hook is called.
  const query = useMemo(() => ({ list, count: PAGE }), inputs);
  const load = useLoad((signal) => firstOf(query.count, query.list({ pageSize: query.count + 1, signal })), [query]);
  const showMore = () => {
    query.count += PAGE;
    load.reload();
  };
  return { load, showMore };
}
