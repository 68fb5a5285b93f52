// Search in all the threads of a run.
import { useMemo } from "preact/hooks";
import type { proto } from "tenter/web";

import { counted, revealed } from "../format";
import { threadHref } from "../route";
import { LongList } from "../ui/long-list";
import { Empty } from "../ui/states";
import { type Entry, wordsOfKind } from "./log/entry";
import type { RunLog } from "./log/run-log";
import type { ThreadLog } from "./log/thread-log";

const CONTEXT_CHARS = 90;
/** Ids and hashes, which a short query would match by chance, and what an ending only repeats. */
const UNSEARCHED = new Set([
  "$typeName",
  "case",
  "tree",
  "base",
  "requestHash",
  "parentThreadId",
  "threadId",
  "approvalId",
  "questionId",
  "evidence",
  "children",
]);

interface Searched {
  version: number;
  text: string;
  /** How many of its texts are too large to be in the log. */
  unread: number;
}

interface Match {
  thread: ThreadLog;
  entry: Entry;
  text: string;
  start: number;
  end: number;
}

const searched = new WeakMap<Entry, Searched>();

/** Tool arguments are JSON, in which a quote or a line end is escaped. People search for what they see. */
function unescaped(json: string): string {
  return json.replace(/\\(u[\da-fA-F]{4}|["\\/bfnrt])/g, (escape) => JSON.parse(`"${escape}"`) as string);
}

function searchable(entry: Entry): Searched {
  const known = searched.get(entry);
  if (known?.version === entry.version) return known;
  const texts = [entry.live];
  let unread = 0;
  const isCall = entry.first.kind.case === "toolCall";
  const pending: unknown[] = entry.events.map(({ kind }) => kind.value);
  for (const item of pending) {
    if (typeof item === "string") texts.push(item);
    if (typeof item !== "object" || item === null) continue;
    const { $typeName, mediaType, mediaName } = item as Partial<proto.Reference>;
    if ($typeName === "tenter.v1.Reference") {
      texts.push(mediaName ?? "");
      unread += mediaType ? 0 : 1;
      continue;
    }
    for (const [key, inner] of Object.entries(item)) {
      if (UNSEARCHED.has(key)) continue;
      pending.push(inner);
      if (isCall && key === "value" && typeof inner === "string" && inner.includes("\\")) texts.push(unescaped(inner));
    }
  }
  const found = { version: entry.version, text: texts.filter(Boolean).join(" · "), unread };
  searched.set(entry, found);
  return found;
}

function search(log: RunLog, query: string): { matches: Match[]; unread: number } {
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "iu");
  const matches: Match[] = [];
  let unread = 0;
  for (const thread of log.threads) {
    // A parent also has an entry for each child's spawn.
    for (const entry of thread.entries.filter(({ first }) => first.threadId === thread.id)) {
      const content = searchable(entry);
      const match = pattern.exec(content.text);
      unread += content.unread;
      if (match)
        matches.push({ thread, entry, text: content.text, start: match.index, end: match.index + match[0].length });
    }
  }
  return { matches: matches.sort((one, other) => one.entry.seq - other.entry.seq), unread };
}

function titleOf({ first: { kind } }: Entry): string {
  if (kind.case === "toolCall") return kind.value.name;
  if (kind.case === "llmCall") return "model";
  return kind.case === "spawned" ? "goal" : wordsOfKind(kind);
}

/** Down and Up go from match to match. From the search box, Down goes to the first. */
export function moveAmongMatches(event: KeyboardEvent): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const matches = [...document.querySelectorAll<HTMLElement>(".match")];
  const next = step && matches[matches.findIndex((match) => match === event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

export function SearchResults({ log, query }: { log: RunLog; query: string }) {
  // eslint-disable-next-line react-hooks/exhaustive-deps -- The log grows in place, and `lastSeq` stands for that.
  const { matches, unread } = useMemo(() => search(log, query), [log, query, log.lastSeq]);
  return (
    <section class="thread-pane" aria-label="Search results">
      <div class="pane-head">
        <h2 aria-live="polite">
          {matches.length === 1 ? "1 match" : `${matches.length.toLocaleString("en-US")} matches`}
        </h2>
      </div>
      <div class="scrolls matches" tabIndex={0} role="region" aria-label="Matches" onKeyDown={moveAmongMatches}>
        {unread > 0 && (
          <p class="muted small-print">
            Tables and large values are stored apart from the log, so {counted(unread, "value")} could not be searched.
          </p>
        )}
        {matches.length === 0 && <Empty icon="search" title="No event holds that text" />}
        <LongList items={matches} rowHeight={64}>
          {({ thread, entry, text, start, end }) => (
            <a key={entry.seq} class="match" href={threadHref(thread.id, { event: entry.seq, found: query })}>
              <span class="muted small-print">
                {thread.path} · {revealed(titleOf(entry))} · #{entry.seq}
              </span>
              <span class="match-text">
                {start > CONTEXT_CHARS && "…"}
                {text.slice(Math.max(0, start - CONTEXT_CHARS), start)}
                <mark>{text.slice(start, end)}</mark>
                {text.slice(end, end + CONTEXT_CHARS)}
                {end + CONTEXT_CHARS < text.length && "…"}
              </span>
            </a>
          )}
        </LongList>
      </div>
    </section>
  );
}
