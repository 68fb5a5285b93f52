// The two ends of a transcript: what the thread was asked, and how it ended.
import { type proto, Risk } from "tenter/web";

import { revealed, wordOf } from "../../format";
import { Bullets, Facts } from "../../ui/facts";
import { Patterns } from "../../ui/policy";
import { statusOfOutcome } from "../../ui/status";
import { LongText } from "../../ui/text";
import { NamedValues } from "../../values/named-values";
import { textOf } from "../../values/value-view";
import { ErrorView } from "../error-view";
import type { Entry } from "../log/entry";
import type { ThreadLog } from "../log/thread-log";
import { ResultView } from "../result";
import { Frame, Part } from "./frame";

export function Assignment({ entry, spawned }: { entry: Entry; spawned: proto.Spawned }) {
  const { goal = "", criteria = [], checks = [], workspaceRoots, risk } = spawned.assignment ?? {};
  const variables = Object.entries(spawned.variables).map(([name, value]) => `${name}=${value}`);
  const facts = {
    Workspaces: Boolean(workspaceRoots?.names.length) && <Patterns names={workspaceRoots?.names ?? []} />,
    Checks: checks.length > 0 && <Patterns names={checks.map(({ command }) => command)} />,
    Criteria: criteria.length > 0 && <Bullets items={criteria} />,
    Risk: risk && wordOf(Risk, risk),
    Variables: variables.length > 0 && <Patterns names={variables} />,
    Model: revealed(spawned.model),
    "Works on": spawned.inputKeys.length > 0 && <Patterns names={spawned.inputKeys} />,
  };
  return (
    <Frame entry={entry} icon="person" title="Goal" summary={spawned.handoff && "handed off by its parent"}>
      <div class="bubble">
        <LongText text={goal} />
      </div>
      <Facts facts={facts} />
      <NamedValues values={spawned.inputs} />
    </Frame>
  );
}

export function Ending({ entry, thread, result }: { entry: Entry; thread: ThreadLog; result: proto.ThreadResult }) {
  const { label, tone, icon } = statusOfOutcome(result.outcome);
  const lastAnswer = thread.entries.findLast((earlier) => earlier.get("llmResult"))?.get("llmResult")?.text;
  const output = textOf(result.output);
  const isSaidAbove = output !== "" && output.trim() === textOf(lastAnswer).trim();
  const before = thread.entries.at(-2);
  const isErrorAbove = (before?.get("error") ?? before?.get("refused"))?.message === result.error?.message;
  return (
    <Frame
      entry={entry}
      icon={icon}
      tone={tone}
      title={`Ended: ${label}`}
      summary={
        result.handedBack ? "it handed the conversation back" : isSaidAbove && "its output is the last answer above"
      }
    >
      {!isErrorAbove && <ErrorView error={result.error} />}
      {!isSaidAbove && <ResultView thread={thread} />}
      {result.notes.length > 0 && (
        <Part name="Notes">
          <Bullets items={result.notes} />
        </Part>
      )}
    </Frame>
  );
}
