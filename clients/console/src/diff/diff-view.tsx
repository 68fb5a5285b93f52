import { useSession } from "../api/session";
import { useLoad } from "../api/use-load";
import { hasReason } from "../api/errors";
import { counted, revealed } from "../format";
import { Icon } from "../ui/icon";
import { LongList } from "../ui/long-list";
import { Loaded } from "../ui/states";
import { download } from "../ui/text";
import { type Line, linesOfPatch } from "./lines";

const MARKS = { added: "+", removed: "−" } as Partial<Record<Line["kind"], string>>;
/** Of one line. Minified files have lines of megabytes. */
const MAX_CHARS = 5000;

export function DiffLines({ lines }: { lines: Line[] }) {
  return (
    <div class="diff">
      <LongList items={lines} rowHeight={20}>
        {({ kind, text, before, after }, index) => (
          <div key={index} class={`diff-line ${kind}`}>
            <span class="line-number">{before}</span>
            <span class="line-number">{after}</span>
            <span class="line-mark">{MARKS[kind]}</span>
            <span class="line-text">
              {revealed(text.slice(0, MAX_CHARS))}
              {text.length > MAX_CHARS && <em> … and {counted(text.length - MAX_CHARS, "more character")}</em>}
            </span>
          </div>
        )}
      </LongList>
    </div>
  );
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
            <DiffLines lines={lines} />
          </div>
        );
      }}
    </Loaded>
  );
}
