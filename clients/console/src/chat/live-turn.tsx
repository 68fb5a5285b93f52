import { useEffect } from "preact/hooks";

import { revealed } from "../format";
import { summaryOfArguments } from "../pending/arguments";
import { Waiting } from "../pending/waiting";
import type { Entry } from "../run/log/entry";
import { useRunLog } from "../run/log/follow";
import type { RunLog } from "../run/log/run-log";
import { Icon } from "../ui/icon";
import { Problem } from "../ui/states";
import { GrowingText, LongText } from "../ui/text";
import { textOf, ValueView } from "../values/value-view";

/** What the user is meant to read or answer: the root's words or those of who took over, and every question. */
function forUser(log: RunLog): Entry[] {
  return log.entriesWhere(
    (entry) => entry.get("llmCall")?.userFacing || entry.get("questionAsked") || log.isWaiting(entry),
  );
}

function wordsOfWork(log: RunLog): string {
  const open = log.threads.flatMap((thread) => [...thread.openSpans.keys()].map((entry) => ({ thread, entry }))).at(-1);
  const call = open?.entry.get("toolCall");
  if (!open) return log.root?.status.label ?? "Starting";
  if (call) return `${open.thread.name}: ${revealed(call.name)} ${summaryOfArguments(textOf(call.arguments))}`;
  return open.entry.get("verifying") ? "Verifying" : `${open.thread.name} is writing`;
}

/** The answer to a message while its run goes on. */
export function LiveTurn({ runId, mayAnswer, onEnded }: { runId: string; mayAnswer: boolean; onEnded: () => void }) {
  const { log, error, retry } = useRunLog(runId);
  const { hasEnded } = log;
  useEffect(() => {
    if (hasEnded) onEnded();
  }, [hasEnded, onEnded]);
  return (
    <>
      {forUser(log).map((entry) => (
        <Said key={entry.seq} log={log} entry={entry} mayAnswer={mayAnswer} />
      ))}
      <Problem error={error} retry={retry} />
      {!hasEnded && !error && log.waiting.size === 0 && (
        <p class="activity muted">
          <Icon name="ring" /> <span class="clip">{wordsOfWork(log)}</span>
        </p>
      )}
    </>
  );
}

function Said({ log, entry, mayAnswer }: { log: RunLog; entry: Entry; mayAnswer: boolean }) {
  if (log.isWaiting(entry)) return <Waiting log={log} entry={entry} mayAnswer={mayAnswer} />;
  if (entry.get("questionAsked")) return <Exchange entry={entry} />;
  const result = entry.get("llmResult");
  if (result) return result.error ? null : <ValueView value={result.text} look="answer" />;
  return entry.live ? <GrowingText text={entry.live} /> : null;
}

/** A question that has been settled. */
export function Exchange({ entry }: { entry: Entry }) {
  const answered = entry.get("questionSettled");
  return (
    <>
      <LongText text={entry.get("questionAsked")?.question ?? ""} />
      <div class="bubble own">
        <LongText text={answered?.text || "Nobody answered."} />
      </div>
    </>
  );
}
