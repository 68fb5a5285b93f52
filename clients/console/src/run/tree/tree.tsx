// The threads as a tree, each beside its bars. Only the rows in view are drawn.
import { useLayoutEffect, useRef, useState } from "preact/hooks";

import { compact, counted, duration } from "../../format";
import { Icon } from "../../ui/icon";
import { Mark } from "../../ui/status";
import { useNow } from "../../ui/time";
import type { RunLog } from "../log/run-log";
import type { ThreadLog } from "../log/thread-log";
import { TimeScale } from "./time-scale";
import { Axis, Bars, Legend } from "./timeline";

/** As in run.css. */
const ROW_PX = 30;
const SPARE_ROWS = 8;
const TICK_MS = 250;

interface Row {
  thread: ThreadLog;
  /** Among its siblings, from 1. */
  position: number;
}

function rowsOf(root: ThreadLog, folded: ReadonlySet<ThreadLog>): Row[] {
  const rows: Row[] = [];
  const add = (thread: ThreadLog, index: number) => {
    rows.push({ thread, position: index + 1 });
    if (!folded.has(thread)) thread.children.forEach(add);
  };
  add(root, 0);
  return rows;
}

function scaleOf(log: RunLog, shown: ThreadLog, now: number): TimeScale {
  const isIdle = !log.hasEnded && log.working === 0 && now - log.lastMs > 1000;
  const pauses = isIdle ? [...log.pauses, { start: log.lastMs, end: now }] : log.pauses;
  return new TimeScale(shown.spawnMs, shown.endMs ?? now, pauses);
}

interface TreeProps {
  log: RunLog;
  root: ThreadLog;
  selected: ThreadLog;
  onSelect: (thread: ThreadLog) => void;
}

export function Tree({ log, root, selected, onSelect }: TreeProps) {
  const box = useRef<HTMLDivElement>(null);
  const [folded, setFolded] = useState<ReadonlySet<ThreadLog>>(new Set());
  const [isZoomed, setZoomed] = useState(false);
  const [firstInView, setFirstInView] = useState(0);
  // The browser's clock may be behind the server's.
  const now = Math.max(useNow(log.hasEnded ? undefined : TICK_MS), log.lastMs);
  const above = selected.lineage.slice(1);
  const closed = new Set([...folded].filter((thread) => !above.includes(thread)));
  const rows = rowsOf(root, closed);
  const scale = scaleOf(log, isZoomed ? selected : root, now);
  const selectedIndex = rows.findIndex(({ thread }) => thread === selected);

  const selectedRowId = `thread-${selected.number}`;
  useLayoutEffect(() => {
    document.getElementById(selectedRowId)?.scrollIntoView({ block: "nearest" });
  }, [selectedRowId]);

  const toggle = (thread: ThreadLog) => {
    if (!closed.delete(thread)) closed.add(thread);
    setFolded(closed);
    if (above.includes(thread)) onSelect(thread);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const isOpen = selected.children.length > 0 && !closed.has(selected);
    const select = (thread: ThreadLog | undefined) => thread && onSelect(thread);
    const move = (by: number) => select(rows[Math.min(Math.max(selectedIndex + by, 0), rows.length - 1)]?.thread);
    const keys: Partial<Record<string, () => void>> = {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      PageDown: () => move(10),
      PageUp: () => move(-10),
      End: () => move(rows.length),
      Home: () => move(-rows.length),
      ArrowRight: () => (closed.has(selected) ? toggle(selected) : select(selected.children[0])),
      ArrowLeft: () => (isOpen ? toggle(selected) : select(selected.parent)),
    };
    const act = event.altKey || event.metaKey ? undefined : keys[event.key];
    if (act) event.preventDefault();
    act?.();
  };

  const lastDrawn = firstInView + Math.ceil(innerHeight / ROW_PX) + SPARE_ROWS;
  const isDrawn = (index: number) =>
    (index >= firstInView - SPARE_ROWS && index <= lastDrawn) || index === selectedIndex;
  return (
    <section class="tree-pane" aria-label="Threads and timeline">
      <div class="tree-row tree-head">
        <span>{counted(log.threads.length, "thread")}</span>
        <span class="number">Tokens</span>
        <span class="number">Time</span>
        <Axis scale={scale} />
      </div>
      <div
        ref={box}
        class="tree"
        role="tree"
        aria-label="Threads"
        aria-activedescendant={selectedRowId}
        tabIndex={0}
        onKeyDown={onKeyDown}
        onScroll={({ currentTarget }) => setFirstInView(Math.floor(currentTarget.scrollTop / ROW_PX))}
      >
        <div class="tree-rows" style={{ height: `${rows.length * ROW_PX}px` }}>
          {rows.flatMap(({ thread, position }, index) =>
            isDrawn(index) ? (
              <div
                key={thread.number}
                id={`thread-${thread.number}`}
                class="tree-row"
                role="treeitem"
                aria-level={thread.depth + 1}
                aria-posinset={position}
                aria-setsize={thread.parent?.children.length ?? 1}
                aria-selected={thread === selected}
                aria-expanded={thread.children.length > 0 ? !closed.has(thread) : undefined}
                style={{ top: `${index * ROW_PX}px`, "--depth": thread.depth }}
                onClick={() => onSelect(thread)}
              >
                <RowName thread={thread} onToggle={() => toggle(thread)} />
                <span class="number muted">{thread.used.tokens > 0 && compact(thread.used.tokens)}</span>
                <span class="number muted">{thread.startMs !== undefined && duration(thread.elapsedMs(now))}</span>
                <Bars thread={thread} scale={scale} now={now} restarts={log.restarts} />
              </div>
            ) : (
              []
            ),
          )}
        </div>
      </div>
      <div class="tree-foot">
        <Legend scale={scale} restarts={log.restarts} />
        {selected !== root && (
          <button type="button" class="plain small" aria-pressed={isZoomed} onClick={() => setZoomed(!isZoomed)}>
            Zoom to thread
          </button>
        )}
      </div>
    </section>
  );
}

function RowName({ thread, onToggle }: { thread: ThreadLog; onToggle: () => void }) {
  const toggle = (event: Event) => {
    event.stopPropagation();
    onToggle();
  };
  return (
    <span class="tree-name" title={thread.goal.slice(0, 300)}>
      {thread.children.length > 0 ? (
        <span class="twisty" onClick={toggle}>
          <Icon name="chevron" />
        </span>
      ) : (
        <span class="twisty" />
      )}
      <Mark status={thread.status} />
      <span class="clip">{thread.name}</span>
    </span>
  );
}
