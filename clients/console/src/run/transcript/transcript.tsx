import { useLayoutEffect, useMemo } from "preact/hooks";

import { Icon } from "../../ui/icon";
import { LongList } from "../../ui/long-list";
import { useFollowEnd } from "../../ui/use-follow-end";
import type { Entry } from "../log/entry";
import type { ThreadLog } from "../log/thread-log";
import { useRun } from "../run-context";
import { EntryView } from "./entry-view";
import { Folds } from "./frame";

/** `linked` is the entry that the URL names. It is opened and scrolled to. */
export function Transcript({ thread, linked }: { thread: ThreadLog; linked: Entry | undefined }) {
  const { hasEnded } = useRun();
  const { scroller, isFollowing, setFollowing } = useFollowEnd(!linked && !hasEnded && !thread.result);
  const folds = useMemo(() => new Map<Entry, boolean>(), []);
  useMemo(() => linked && folds.set(linked, true), [linked, folds]);
  useLayoutEffect(() => {
    if (!linked) return;
    setFollowing(false);
    const row = document.getElementById(`event-${linked.seq}`);
    row?.scrollIntoView({ block: "start" });
    row?.focus({ preventScroll: true });
  }, [linked, setFollowing]);
  const keep = isFollowing ? thread.entries.length - 1 : linked && thread.entries.indexOf(linked);
  return (
    <Folds value={folds}>
      <div ref={scroller} class="scrolls transcript" tabIndex={0} role="region" aria-label="Transcript">
        <div>
          <LongList items={thread.entries} rowHeight={48} keep={keep}>
            {(entry) => <Row key={entry.seq} entry={entry} thread={thread} isLinked={entry === linked} />}
          </LongList>
        </div>
      </div>
      {!isFollowing && (!thread.result || thread.entries.length > 12) && (
        <div class="to-end">
          <button type="button" class="small" onClick={() => setFollowing(true)}>
            <Icon name="down" /> Latest
          </button>
        </div>
      )}
    </Folds>
  );
}

function Row({ entry, thread, isLinked }: { entry: Entry; thread: ThreadLog; isLinked: boolean }) {
  const { log } = useRun();
  // An entry for a child shows how that stands, which changes without the entry.
  const version = `${entry.version} ${entry.first.kind.case === "spawned" ? log.version : ""} ${String(isLinked)}`;
  // eslint-disable-next-line react-hooks/exhaustive-deps -- The entry changes in place, and `version` stands for that.
  const view = useMemo(() => <EntryView entry={entry} thread={thread} />, [entry, thread, version]);
  return (
    <div id={`event-${entry.seq}`} class={isLinked ? "entry linked" : "entry"} tabIndex={isLinked ? -1 : undefined}>
      {view}
    </div>
  );
}
