import { ChangeState, proto } from "tenter/web";

import { useSession } from "../../api/session";
import { PatchView } from "../../diff/diff-view";
import { compact, counted, duration, wordOf } from "../../format";
import { href, threadHref } from "../../route";
import { Bullets } from "../../ui/facts";
import type { IconName } from "../../ui/icon";
import { PolicyFacts } from "../../ui/policy";
import { bad, Badge, doubtful, good, quiet, RUNNING, type Tone } from "../../ui/status";
import { LongText } from "../../ui/text";
import { NamedValues } from "../../values/named-values";
import { ValueView } from "../../values/value-view";
import { ErrorView } from "../error-view";
import type { Entry } from "../log/entry";
import type { ThreadLog } from "../log/thread-log";
import { useRun } from "../run-context";
import { statusOfVerdict, VerificationView } from "../tabs/checks";
import { Assignment, Ending } from "./assignment";
import { Frame, Part } from "./frame";
import { ModelCall } from "./model-call";
import { ToolCall } from "./tool-call";

export function EntryView({ entry, thread }: { entry: Entry; thread: ThreadLog }) {
  const { log } = useRun();
  const { kind, threadId } = entry.first;
  const line = (icon: IconName, title: string, summary?: string, tone?: Tone) => (
    <Frame entry={entry} icon={icon} tone={tone} title={title} summary={summary} />
  );
  const failure = (title: string, error: proto.Error | undefined) => (
    <Frame entry={entry} icon="alert" tone="bad" title={title}>
      <ErrorView error={error} />
    </Frame>
  );
  switch (kind.case) {
    case "spawned": {
      const child = threadId === thread.id ? undefined : log.thread(threadId);
      return child ? <Child entry={entry} child={child} /> : <Assignment entry={entry} spawned={kind.value} />;
    }
    case "llmCall":
      return <ModelCall entry={entry} call={kind.value} />;
    case "toolCall":
      return <ToolCall entry={entry} call={kind.value} />;
    case "stepStarted":
      return <Step entry={entry} step={kind.value} />;
    case "steered":
      return <Steer entry={entry} steer={kind.value} />;
    case "changeSettled":
      return <Merge entry={entry} settled={kind.value} />;
    case "ended":
      return kind.value.result && <Ending entry={entry} thread={thread} result={kind.value.result} />;
    case "verified": {
      const { label, tone } = statusOfVerdict(kind.value.verdict);
      const details = () => <VerificationView verification={kind.value} />;
      return (
        <Frame entry={entry} icon="shield" tone={tone} title={label} details={details} opensByItself={tone === "bad"} />
      );
    }
    case "policySet":
      return (
        <Frame entry={entry} icon="shield" title="Policy set">
          <PolicyFacts policy={kind.value} />
        </Frame>
      );
    case "fallback":
      return (
        <Frame entry={entry} icon="alert" tone="warn" title={`Fell back to ${kind.value.model || kind.value.backend}`}>
          <LongText text={kind.value.reason} />
        </Frame>
      );
    case "compacted": {
      const { messages, tokensBefore, tokensAfter, error } = kind.value;
      const summary = `${counted(messages, "message")}, from ${compact(tokensBefore)} to ${compact(tokensAfter)} tokens`;
      return (
        <Frame entry={entry} icon="dot" title={error ? "Old turns dropped" : "Old turns summarised"} summary={summary}>
          <ErrorView error={error} />
        </Frame>
      );
    }
    case "forked":
      return (
        <Frame entry={entry} icon="fork" tone="busy" title="Forked here">
          <p class="muted">
            All above is a copy of <a href={href(["runs", log.root?.spawned.sourceRunId ?? ""])}>its source</a>.
          </p>
        </Frame>
      );
    case "error":
      return failure("Failed", kind.value);
    case "refused":
      return failure("Model call refused", kind.value);
    case "skipped":
      return failure(`Skipped ${kind.value.profile}`, kind.value.error);
    case "stopping":
      return line("stop", "Stopping", kind.value.cause?.message, "warn");
    case "verifying":
      return line(
        "shield",
        "Verifying",
        kind.value.change && `${counted(kind.value.change.fileCount, "file")} changed`,
      );
    case "accepting":
      return line("edit", kind.value.reverts ? "Taking the change out of the folder" : "Writing to the folder");
    case "suspended":
      return line("clock", "The server shut down");
    case "resumed":
      return line("rerun", "Resumed", kind.value.afterOutage ? "after an outage of the database" : "after a restart");
    default:
      return line("dot", "An event that this page does not know");
  }
}

function Child({ entry, child }: { entry: Entry; child: ThreadLog }) {
  const verb = child.isReviewer ? "Reviewed by" : child.spawned.handoff ? "Handed off to" : "Delegated to";
  const title = (
    <>
      {verb} <a href={threadHref(child.id)}>{child.name}</a>
    </>
  );
  return (
    <Frame
      entry={entry}
      icon="child"
      title={title}
      summary={child.goal.slice(0, 200)}
      aside={<Badge status={child.status} />}
    />
  );
}

function Steer({ entry, steer }: { entry: Entry; steer: proto.Steered }) {
  const settled = entry.get("steerSettled");
  const status = !settled ? quiet("Not read yet") : settled.delivered ? good("Delivered") : doubtful("Not delivered");
  return (
    <Frame
      entry={entry}
      icon="person"
      title="Steer"
      summary={steer.interrupt && "interrupting"}
      aside={<Badge status={status} />}
    >
      <div class="bubble">
        <LongText text={steer.message} />
      </div>
    </Frame>
  );
}

function Step({ entry, step }: { entry: Entry; step: proto.StepStarted }) {
  const { log } = useRun();
  const ended = entry.get("stepEnded");
  const word = ended && wordOf(proto.StepStatus, ended.status);
  const status = !word ? RUNNING : word === "failed" ? bad(word) : word === "skipped" ? quiet(word) : good(word);
  const details =
    ended &&
    (() => (
      <>
        {ended.params && (
          <Part name="Parameters">
            <ValueView value={ended.params} look="code" />
          </Part>
        )}
        {ended.result && (
          <Part name="Result">
            <ValueView value={ended.result} look="code" />
          </Part>
        )}
      </>
    ));
  const summary = [step.component, word, ended?.reused ? "reused" : ended && duration(log.elapsedOf(entry))];
  return (
    <Frame
      entry={entry}
      icon={status.icon}
      tone={status.tone}
      title={`Step ${step.id}`}
      summary={summary.filter(Boolean).join(" · ")}
      details={details}
    >
      <Bullets items={ended?.description ?? []} />
      <ErrorView error={ended?.error} />
      <NamedValues values={ended?.outputs ?? {}} />
    </Frame>
  );
}

function Merge({ entry, settled }: { entry: Entry; settled: proto.ChangeSettled }) {
  const { log } = useRun();
  const { may } = useSession();
  const { threadId } = entry.first;
  const whose =
    settled.threadId === threadId ? "Its change" : `The change of ${log.thread(settled.threadId)?.name ?? "a child"}`;
  const isMerged = settled.state === ChangeState.MERGED;
  const patch = () => <PatchView threadId={threadId} afterSeq={entry.seq - 1} atSeq={entry.seq} />;
  return (
    <Frame
      entry={entry}
      icon="edit"
      tone={isMerged ? "good" : "warn"}
      title={`${whose}: ${wordOf(ChangeState, settled.state)}`}
      details={entry.changedFiles && may.inspect ? patch : undefined}
    >
      <Bullets items={[settled.reason, ...settled.conflicts].filter(Boolean)} />
    </Frame>
  );
}
