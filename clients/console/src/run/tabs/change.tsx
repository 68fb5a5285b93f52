import { useState } from "preact/hooks";
import { ChangeState, type proto } from "tenter/web";

import { useSession } from "../../api/session";
import { PatchView } from "../../diff/diff-view";
import { counted, revealed } from "../../format";
import { summaryOfArguments } from "../../pending/arguments";
import { hrefWith } from "../../route";
import { CommandDialog } from "../../ui/dialog";
import { Bullets, Section } from "../../ui/facts";
import { Empty, Notice } from "../../ui/states";
import { bad, Badge, doubtful, good, quiet, type Status } from "../../ui/status";
import { textOf } from "../../values/value-view";
import type { Entry } from "../log/entry";
import type { ThreadLog } from "../log/thread-log";
import { useRun } from "../run-context";
import { statusOfVerdict } from "./checks";

const STEPS_LISTED = 200;

export function statusOfChange(state: ChangeState): Status {
  if (state === ChangeState.MERGED) return good("Merged");
  if (state === ChangeState.PENDING) return { label: "Not merged yet", tone: "warn", icon: "clock" };
  if (state === ChangeState.CONFLICT) return doubtful("In conflict");
  return state === ChangeState.REVERTED ? quiet("Reverted") : bad("Withheld");
}

export function isAcceptable(change: proto.Change | undefined): boolean {
  return change?.state === ChangeState.PENDING || change?.state === ChangeState.CONFLICT;
}

interface ChangeProps {
  thread: ThreadLog;
  /** The root's change as GetRun has it. An Accept comes after the end of what Watch sends. */
  rootChange: proto.Change | undefined;
  onSettled: () => void;
}

export function ChangeTab({ thread, rootChange, onSettled }: ChangeProps) {
  const { result, lastChangeSeq } = thread;
  const logged = result?.change && { ...result.change, ...pick(thread.settled) };
  const change = thread.parent ? logged : (rootChange ?? logged);
  if (result ? !change : lastChangeSeq === 0) {
    return <Empty icon="file" title={result ? "It changed no file" : "It has changed no file yet"} />;
  }
  const steps = thread.entries.filter((entry) => entry.changedFiles);
  return (
    <>
      {change && (
        <div class="buttons">
          <Badge status={statusOfChange(change.state)} />
          {result?.verification && <Badge status={statusOfVerdict(result.verification.verdict)} />}
          <span class="grow" />
          {!thread.parent && <Settle change={change} onSettled={onSettled} />}
        </div>
      )}
      {change && (change.reason || change.conflicts.length > 0) && (
        <Notice>
          {change.reason || "These files stood in the way:"}
          <Bullets items={change.conflicts.map(revealed)} />
        </Notice>
      )}
      <Section title={result ? "The whole change" : "The change so far"}>
        <PatchView threadId={thread.id} atSeq={result ? 0 : lastChangeSeq} />
      </Section>
      {steps.length > 0 && (
        <Section title={`Made in ${counted(steps.length, "step")}`}>
          <ol class="steps">
            {steps.slice(0, STEPS_LISTED).map((entry) => (
              <li key={entry.seq} class="clip">
                <a href={hrefWith({ tab: undefined, event: entry.seq })}>#{entry.seq}</a> {wordsOfStep(entry)}
              </li>
            ))}
          </ol>
          {steps.length > STEPS_LISTED && <p class="muted">The transcript has the later ones.</p>}
        </Section>
      )}
    </>
  );
}

function pick(settled: proto.ChangeSettled | undefined): Partial<proto.Change> {
  return settled ? { state: settled.state, conflicts: settled.conflicts, reason: settled.reason } : {};
}

function wordsOfStep(entry: Entry): string {
  const call = entry.get("toolCall");
  if (call) return `${revealed(call.name)} ${summaryOfArguments(textOf(call.arguments))}`;
  return entry.get("changeSettled") ? "A child’s change was merged" : "Changed after its last call";
}

function Settle({ change, onSettled }: { change: proto.Change; onSettled: () => void }) {
  const { log, mayOperate } = useRun();
  const { writer } = useSession();
  const [isAsking, setAsking] = useState(false);
  const reverts = change.state === ChangeState.MERGED;
  if (!mayOperate || !(reverts || isAcceptable(change))) return null;
  const verb = reverts ? "Revert" : "Accept";
  const send = async () => {
    const { state, reason, conflicts } = await (reverts ? writer.revert(log.id) : writer.accept(log.id, change.tree));
    onSettled();
    if (state === (reverts ? ChangeState.REVERTED : ChangeState.MERGED)) return;
    throw new Error(`No file was changed: ${[reason, ...conflicts].filter(Boolean).join(", ")}`);
  };
  const files = counted(change.fileCount, "file");
  return (
    <>
      <button type="button" class={reverts ? undefined : "primary"} onClick={() => setAsking(true)}>
        {verb}…
      </button>
      {isAsking && (
        <CommandDialog title={`${verb} the change`} verb={verb} send={send} onClose={() => setAsking(false)}>
          <p>
            {reverts
              ? `This takes the change to ${files} out of the workspace’s folder, and keeps the edits that were made there since.`
              : `This writes the change to ${files} into the workspace’s folder. If that has moved on, the merged files must pass the checks again.`}
          </p>
        </CommandDialog>
      )}
    </>
  );
}
