// The commands on a run that ask first.
import { useState } from "preact/hooks";

import { withRequestId } from "../api/request-id";
import { useSession } from "../api/session";
import { idOfStarted } from "../api/starting";
import { go, href } from "../route";
import { CommandDialog } from "../ui/dialog";
import { Checkbox, Select, TextField } from "../ui/form";
import { type Entry, type KindName, wordsOfKind } from "./log/entry";
import type { RunLog } from "./log/run-log";

interface Closable {
  onClose: () => void;
}

export function CancelDialog({ threadId, name, onClose }: Closable & { threadId: string; name: string }) {
  const { writer } = useSession();
  const [reason, setReason] = useState("");
  return (
    <CommandDialog
      title={`Cancel ${name}`}
      verb="Stop it"
      isDangerous
      send={() => writer.cancel(threadId, { reason })}
      onClose={onClose}
    >
      <p>This stops it and all the threads below it. Work that has finished is kept.</p>
      <TextField label="Reason" hint="Optional. It is shown in the results." value={reason} onChange={setReason} />
    </CommandDialog>
  );
}

function LiveTools({ checked, onChange }: { checked: boolean; onChange: (on: boolean) => void }) {
  const hint = "Otherwise such a call gets the source’s result if the source made it too, and is denied if not.";
  return (
    <Checkbox
      label="Make new tool calls that could have an outside effect"
      hint={hint}
      checked={checked}
      onChange={onChange}
    />
  );
}

const MOMENTS: Partial<Record<KindName, string>> = {
  llmCall: "before it answers",
  llmResult: "after its answer",
  toolCall: "before the call",
  toolResult: "after its result",
};

/** Each of an entry’s events, as a choice. */
function momentsOf({ events }: Entry): [string, string][] {
  return events.map(({ seq, kind }) => [
    String(seq),
    `#${seq} ${(kind.case && MOMENTS[kind.case]) ?? wordsOfKind(kind)}`,
  ]);
}

export function ForkDialog({ log, entry, onClose }: Closable & { log: RunLog; entry: Entry }) {
  const { writer } = useSession();
  const [atSeq, setAtSeq] = useState(String(entry.seq));
  const [chosen, setChosen] = useState(entry.first.path);
  const [message, setMessage] = useState("");
  const [liveTools, setLiveTools] = useState(false);
  // A fork is never past the root's end, so the root can always be steered.
  const steerable = log.threads.filter(
    (thread) => !thread.parent || (thread.wasLiveAt(Number(atSeq)) && !thread.isReviewer),
  );
  const paths = steerable.map(({ path }) => path);
  const path = paths.includes(chosen) ? chosen : (paths[0] ?? "");
  const send = async () => {
    const options = { steers: message.trim() ? [{ path, message }] : [], liveTools };
    const id = await withRequestId(["fork", log.id, atSeq, options], (requestId) =>
      idOfStarted(writer.fork(log.id, BigInt(atSeq), { ...options, requestId })),
    );
    go(href(["runs", id]));
  };
  return (
    <CommandDialog title="Fork from here" verb="Fork" send={send} onClose={onClose}>
      <p>A new run goes on from this moment, with the same transcripts, files and config. This run stays as it is.</p>
      <TextField
        label="Steer"
        hint="Optional. It goes into the thread’s next request."
        rows={3}
        value={message}
        onChange={setMessage}
      />
      <div class="fields">
        <Select label="Thread to steer" value={path} onChange={setChosen} choices={paths} />
        <Select label="At the event" value={atSeq} onChange={setAtSeq} choices={momentsOf(entry)} />
      </div>
      <LiveTools checked={liveTools} onChange={setLiveTools} />
    </CommandDialog>
  );
}

export function RerunDialog({ runId, onClose }: Closable & { runId: string }) {
  const { writer } = useSession();
  const [liveTools, setLiveTools] = useState(false);
  const send = async () => {
    const id = await withRequestId(["rerun", runId, liveTools], (requestId) =>
      idOfStarted(writer.rerun(runId, { liveTools, requestId })),
    );
    go(href(["runs", id]));
  };
  return (
    <CommandDialog title="Rerun" verb="Rerun" send={send} onClose={onClose}>
      <p>
        A new run takes the same goal and inputs under today’s config. A request that has not changed gets its recorded
        answer, and costs nothing.
      </p>
      <LiveTools checked={liveTools} onChange={setLiveTools} />
    </CommandDialog>
  );
}

export function DeleteDialog({ runId, onClose }: Closable & { runId: string }) {
  const { writer, runChanges } = useSession();
  const send = async () => {
    await writer.deleteRun(runId);
    go(href(["runs"]));
    runChanges.announce();
  };
  return (
    <CommandDialog title="Delete this run" verb="Delete" isDangerous send={send} onClose={onClose}>
      <p>Its log, values, prompts and patches are deleted for good. What it has used still counts.</p>
    </CommandDialog>
  );
}
