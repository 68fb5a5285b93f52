import { useMemo, useState } from "preact/hooks";

import { useSession } from "../api/session";
import { useLoad } from "../api/use-load";
import { hasReason } from "../api/errors";
import { counted, revealed, revealedName } from "../format";
import { Icon } from "../ui/icon";
import { LongList } from "../ui/long-list";
import { Loaded, Notice } from "../ui/states";
import { download } from "../ui/text";
import { BINARY_NOTE, type Line, linesOfPatch } from "./lines";

const MARKS = { added: "+", removed: "−" } as Partial<Record<Line["kind"], string>>;
/** Of one line. Minified files have lines of megabytes. */
const MAX_CHARS = 5000;

export function DiffLines({ lines }: { lines: Line[] }) {
  return (
    <div class="diff">
      <LongList items={lines} rowHeight={20}>
        {({ kind, text, before, after, unfold }, index) => (
          <div key={index} class={`diff-line ${kind}`}>
            <span class="line-number">{before}</span>
            <span class="line-number">{after}</span>
            <span class="line-mark">{MARKS[kind]}</span>
            <span class="line-text">
              {(kind === "file" ? revealedName : revealed)(text.replace(/\r$/, "").slice(0, MAX_CHARS))}
              {unfold && (
                <button type="button" class="plain small" onClick={unfold}>
                  Show them
                </button>
              )}
              {text.endsWith("\r") && <span class="muted">␍</span>}
              {text.length > MAX_CHARS && <em> … and {counted(text.length - MAX_CHARS, "more character")}</em>}
            </span>
          </div>
        )}
      </LongList>
    </div>
  );
}

/** A file with a longer diff begins folded, so that it cannot bury the files after it. */
const UNFOLDED_LINES = 2000;

function Files({ lines }: { lines: Line[] }) {
  const [opened, setOpened] = useState<number[]>([]);
  const shown = useMemo(() => {
    const starts = lines.flatMap(({ kind }, index) => (kind === "file" ? index : []));
    return starts.flatMap((start, file): Line[] => {
      const end = starts[file + 1] ?? lines.length;
      if (end - start <= UNFOLDED_LINES || opened.includes(file)) return lines.slice(start, end);
      const unfold = () => setOpened([...opened, file]);
      return [...lines.slice(start, start + 1), { kind: "note", text: `${counted(end - start - 1, "line")} `, unfold }];
    });
  }, [lines, opened]);
  return <DiffLines lines={shown} />;
}

/** Whoever accepts a change must know if they have not seen all of it. */
function Unshown({ lines }: { lines: Line[] }) {
  const binaries = lines.filter(({ kind, text }) => kind === "note" && text === BINARY_NOTE).length;
  const cut = lines.filter(({ text }) => text.length > MAX_CHARS).length;
  const parts = [
    binaries > 0 && counted(binaries, "binary or very large file"),
    cut > 0 && `the rest of ${counted(cut, "long line")}`,
  ].filter(Boolean);
  return parts.length > 0 ? <Notice>Only in the saved patch: {parts.join(", and ")}.</Notice> : null;
}

interface PatchProps {
  threadId: string;
  /** These two are as for GetChange. */
  atSeq?: number;
  afterSeq?: number;
}

/** What a thread has changed: in all, up to an event, or between two. */
export function PatchView({ threadId, atSeq = 0, afterSeq = 0 }: PatchProps) {
  const { reader } = useSession();
  const load = useLoad(
    async (signal) => {
      const span = { atSeq: BigInt(atSeq), afterSeq: BigInt(afterSeq), signal };
      const patch = await reader.getChange(threadId, span).catch((error: unknown) => {
        if (!hasReason(error, "NO_CHANGE")) throw error;
        return new Uint8Array();
      });
      return { patch, lines: linesOfPatch(new TextDecoder().decode(patch)) };
    },
    [reader, threadId, atSeq, afterSeq],
  );
  return (
    <Loaded load={load}>
      {({ patch, lines }) => {
        const count = (kind: Line["kind"]) => lines.filter((line) => line.kind === kind).length;
        if (lines.length === 0) return <p class="muted">No file changed.</p>;
        return (
          <div class="stack tight">
            <div class="buttons small-print">
              <span class="muted">{counted(count("file"), "file")}</span>
              <span class="good">+{count("added")}</span>
              <span class="bad">−{count("removed")}</span>
              <button type="button" class="plain small" onClick={() => download(`${threadId}.patch`, patch)}>
                <Icon name="down" /> Patch
              </button>
            </div>
            <Unshown lines={lines} />
            <Files lines={lines} />
          </div>
        );
      }}
    </Loaded>
  );
}
