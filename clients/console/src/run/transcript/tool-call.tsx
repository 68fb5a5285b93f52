import { proto, ToolStatus } from "tenter/web";

import { useSession } from "../../api/session";
import { PatchView } from "../../diff/diff-view";
import { duration, revealed, withoutColours } from "../../format";
import { Arguments, summaryOfArguments } from "../../pending/arguments";
import { Waiting } from "../../pending/waiting";
import { wordsOfNetwork, wordsOfSandbox } from "../../ui/policy";
import { bad, Badge, doubtful, NEEDS_PERSON, quiet, type Status } from "../../ui/status";
import { GrowingText, LongText } from "../../ui/text";
import { ReferenceView, textOf, ValueView } from "../../values/value-view";
import type { Entry } from "../log/entry";
import { useRun } from "../run-context";
import { Frame, Part } from "./frame";

/** Unset if there is nothing to remark on. */
export function troubleOf({ status, exitCode }: proto.ToolResult): Status | undefined {
  if (status === ToolStatus.DENIED) return bad("Denied");
  if (status === ToolStatus.UNKNOWN) return doubtful("Effect unknown");
  if (exitCode) return bad(`Exit ${exitCode}`);
  return status === ToolStatus.ERROR ? bad("Error") : undefined;
}

function Decided({ settled }: { settled: proto.ApprovalSettled }) {
  const verb = settled.decision === proto.Decision.ALLOW ? "Allowed" : "Denied";
  const words = `${verb}${settled.approver && ` by ${settled.approver}`}${settled.reason && `: ${settled.reason}`}`;
  return (
    <>
      <p class="text muted">{words}</p>
      {settled.arguments && (
        <Part name="With these arguments in their place">
          <Arguments json={settled.arguments} />
        </Part>
      )}
    </>
  );
}

function Details({ entry, call }: { entry: Entry; call: proto.ToolCall }) {
  const { may } = useSession();
  const result = entry.get("toolResult");
  const rights = entry.get("toolDispatched");
  const resultSeq = Number(entry.last.seq);
  const written = textOf(call.arguments);
  const asked = written ? <Arguments json={written} /> : <ValueView value={call.arguments} look="code" />;
  return (
    <>
      {entry.changedFiles && may.inspect && (
        <PatchView threadId={entry.first.threadId} afterSeq={resultSeq - 1} atSeq={resultSeq} />
      )}
      {entry.get("approvalSettled")?.arguments ? (
        <Part name="What the model had asked for, which was not run">{asked}</Part>
      ) : (
        asked
      )}
      {result?.output && (
        <Part name="Output">
          <ValueView value={result.output} look="output" />
        </Part>
      )}
      {rights && (
        <p class="muted small-print">
          Files: {wordsOfSandbox(rights.sandbox).toLowerCase()}. Network: {wordsOfNetwork(rights.network).toLowerCase()}
          {rights.hosts.map(({ names }) => `, only to ${names.join(" or ")}`)}.
        </p>
      )}
    </>
  );
}

export function ToolCall({ entry, call }: { entry: Entry; call: proto.ToolCall }) {
  const { log, maySteer } = useRun();
  const result = entry.get("toolResult");
  const isWaiting = log.isWaiting(entry);
  const status = isWaiting
    ? NEEDS_PERSON
    : result && (troubleOf(result) ?? (result.reused ? quiet("Reused") : undefined));
  const settled = entry.get("approvalSettled");
  const asked = entry.get("questionAsked");
  const answered = entry.get("questionSettled");
  return (
    <Frame
      entry={entry}
      icon={asked || isWaiting ? "person" : !result ? "ring" : entry.changedFiles ? "edit" : "tool"}
      tone={status?.tone ?? (result ? "quiet" : "busy")}
      title={<code>{revealed(call.name)}</code>}
      summary={!asked && summaryOfArguments(settled?.arguments || textOf(call.arguments))}
      aside={
        <>
          {status && <Badge status={status} />}
          {result && <span class="roomy">{duration(log.elapsedOf(entry))}</span>}
        </>
      }
      details={() => <Details entry={entry} call={call} />}
    >
      {isWaiting && <Waiting log={log} entry={entry} mayAnswer={maySteer} />}
      {result && !result.exitCode && !settled && troubleOf(result) && (
        <p class="muted small-print clip">{revealed(textOf(result.output).slice(0, 200))}</p>
      )}
      {settled && <Decided settled={settled} />}
      {asked && !isWaiting && <LongText text={asked.question} />}
      {answered && (
        <Part name={answered.text ? "Answer" : "Nobody answered"}>
          <LongText text={answered.text || answered.reason} />
        </Part>
      )}
      {entry.live && <GrowingText text={withoutColours(entry.live)} isCode />}
      {result?.media.map((reference) => (
        <ReferenceView key={reference.key} reference={reference} />
      ))}
    </Frame>
  );
}
