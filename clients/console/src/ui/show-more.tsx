import type { List } from "../api/use-list";

export function ShowMore({ list }: { list: List<unknown> }) {
  if (!list.load.value?.hasMore) return null;
  return (
    <button type="button" class="more" onClick={list.showMore}>
      Show more
    </button>
  );
}
