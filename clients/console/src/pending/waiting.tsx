import type { Entry } from "../run/log/entry";
import type { RunLog } from "../run/log/run-log";
import { useObserved } from "../store";
import { Approval } from "./approval";
import { Question } from "./question";

/** The approval or the question that a call in a run's log waits for. */
export function Waiting({ log, entry, mayAnswer }: { log: RunLog; entry: Entry; mayAnswer: boolean }) {
  useObserved(log);
  const kind = entry.waitsFor;
  if (!kind) return null;
  const unsettled = log.thread(entry.first.threadId)?.entries.filter(({ last }) => last.kind.case === "steered") ?? [];
  const unreadSteers = unsettled.flatMap((steer) => steer.get("steered") ?? []);
  return (
    <div class="card waiting">
      {kind.case === "questionAsked" ? (
        <Question asked={kind.value} mayAnswer={mayAnswer} />
      ) : (
        <Approval request={kind.value} callArguments={entry.get("toolCall")?.arguments} unreadSteers={unreadSteers} />
      )}
    </div>
  );
}
