import { useState } from "preact/hooks";
import { ChangeState, type proto } from "tenter/web";

import { useSession } from "../../api/session";
import { PatchView } from "../../diff/diff-view";
import { counted, revealed, revealedName } from "../../format";
import { summaryOfArguments } from "../../pending/arguments";
import { threadHref } from "../../route";
import { CommandDialog } from "../../ui/dialog";
import { Bullets, Section } from "../../ui/facts";
import { Empty, Notice } from "../../ui/states";
import { bad, Badge, doubtful, good, quiet, type Status } from "../../ui/status";
import { textOf } from "../../values/value-view";
import type { Entry } from "../log/entry";
import type { RunLog } from "../log/run-log";
import type { ThreadLog } from "../log/thread-log";
import { useRun } from "../run-context";
import { statusOfVerdict } from "./checks";

const STEPS_LISTED = 200;

function statusOfChange(state: ChangeState): Status {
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
  const { log } = useRun();
  const { result, lastChangeSeq } = thread;
  const change = (thread.parent ? undefined : rootChange) ?? changeOf(thread);
  if (result ? !change : lastChangeSeq === 0) {
    return (
      <>
        <Empty icon="file" title={result ? "It changed no file" : "It has changed no file yet"} />
        <Unmerged thread={thread} />
      </>
    );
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
      {change?.state === ChangeState.REVERTED && (
        <p class="muted">A reverted change cannot be merged again. Its patch can be applied by hand.</p>
      )}
      {change && (change.reason || change.conflicts.length > 0) && (
        <Notice>
          {change.reason || "These files stood in the way:"}
          <Bullets items={change.conflicts.map(revealedName)} />
        </Notice>
      )}
      <Section title={result ? "The whole change" : "The change so far"}>
        <PatchView threadId={thread.id} atSeq={result ? 0 : lastChangeSeq} />
      </Section>
      <Unmerged thread={thread} />
      {steps.length > 0 && (
        <Section title={`Made in ${counted(steps.length, "step")}`}>
          <ol class="steps">
            {steps.slice(0, STEPS_LISTED).map((entry) => (
              <li key={entry.seq} class="clip">
                <a href={threadHref(thread.id, { event: entry.seq })}>#{entry.seq}</a> {wordsOfStep(entry, log)}
              </li>
            ))}
          </ol>
          {steps.length > STEPS_LISTED && <p class="muted">The transcript has the later ones.</p>}
        </Section>
      )}
    </>
  );
}

function changeOf({ result, settled }: ThreadLog): proto.Change | undefined {
  if (!result?.change || !settled) return result?.change;
  return { ...result.change, state: settled.state, conflicts: settled.conflicts, reason: settled.reason };
}

/** Children's changes that are no part of the thread's own. */
function Unmerged({ thread }: { thread: ThreadLog }) {
  const left = thread.children.flatMap((child) => {
    const change = changeOf(child);
    return change && change.state !== ChangeState.MERGED ? { child, state: change.state } : [];
  });
  if (left.length === 0) return null;
  return (
    <Section title="Changes of its children that it has not merged">
      {left.map(({ child, state }) => (
        <div key={child.id} class="buttons">
          <Badge status={statusOfChange(state)} />
          <a href={threadHref(child.id, { tab: "change" })}>{child.name}</a>
        </div>
      ))}
    </Section>
  );
}

function wordsOfStep(entry: Entry, log: RunLog): string {
  const call = entry.get("toolCall");
  if (call) return `${revealed(call.name)} ${summaryOfArguments(textOf(call.arguments))}`;
  const author = log.thread(entry.get("changeSettled")?.threadId ?? "");
  return author ? `The change of ${author.name} was merged` : "Changed after its last call";
}

function Settle({ change, onSettled }: { change: proto.Change; onSettled: () => void }) {
  const { mayOperate } = useRun();
  // The dialog keeps the change as it was then. If another person accepts meanwhile, Accept must not turn into Revert.
  const [asked, setAsked] = useState<proto.Change | undefined>(undefined);
  const isMerged = change.state === ChangeState.MERGED;
  return (
    <>
      {mayOperate && (isMerged || isAcceptable(change)) && (
        <button type="button" class={isMerged ? undefined : "primary"} onClick={() => setAsked(change)}>
          {isMerged ? "Revert…" : "Accept…"}
        </button>
      )}
      {asked && <SettleDialog change={asked} onSettled={onSettled} onClose={() => setAsked(undefined)} />}
    </>
  );
}

function SettleDialog(props: { change: proto.Change; onSettled: () => void; onClose: () => void }) {
  const { change, onSettled, onClose } = props;
  const { log } = useRun();
  const { writer } = useSession();
  const reverts = change.state === ChangeState.MERGED;
  const verb = reverts ? "Revert" : "Accept";
  const send = async () => {
    const { state, reason, conflicts } = await (reverts ? writer.revert(log.id) : writer.accept(log.id, change.tree));
    onSettled();
    if (state === (reverts ? ChangeState.REVERTED : ChangeState.MERGED)) return;
    const inTheWay = conflicts.length > 0 ? ` In the way: ${conflicts.map(revealedName).join(", ")}.` : "";
    throw new Error(
      `No file was changed: ${reason}.${inTheWay} Mend the folder and try again, or apply the saved patch by hand.`,
    );
  };
  const files = counted(change.fileCount, "file");
  const folder = `the folder of ${log.root?.spawned.assignment?.workspaceRoots?.names.join(" and ") ?? "its workspace"}`;
  return (
    <CommandDialog title={`${verb} the change`} verb={verb} send={send} onClose={onClose}>
      <p>
        {reverts
          ? `This takes the change to ${files} out of ${folder}, and keeps the edits that were made there since.`
          : `This writes the change to ${files} into ${folder}. If that has moved on, the merged files must pass the checks again.`}
      </p>
    </CommandDialog>
  );
}
