import { useEffect, useRef, useState } from "preact/hooks";
import { type proto, RunState } from "tenter/web";

import { useSession } from "../api/session";
import { compact, dollars, shortId, tokensOf } from "../format";
import { href, hrefWith, replace, useRoute } from "../route";
import { runsWithLabel } from "../runs/labels";
import { Icon } from "../ui/icon";
import { Notice } from "../ui/states";
import { Badge, statusOfRun } from "../ui/status";
import { CopyButton, Labels } from "../ui/text";
import { RelativeTime } from "../ui/time";
import { CancelDialog, DeleteDialog, RerunDialog } from "./dialogs";
import { useRun } from "./run-context";
import { moveAmongMatches } from "./search";
import { isAcceptable } from "./tabs/change";

export function Header({ run, change }: { run: proto.Run; change: proto.Change | undefined }) {
  const { may } = useSession();
  const { log, hasEnded } = useRun();
  const [waiting] = log.waiting;
  const ending = log.root?.result && log.root.entries.findLast((entry) => entry.get("ended"));
  const error = log.root?.result?.error;
  // As the server counts them, which leaves out what a rerun has reused. While the run goes on, the log is more current.
  const { reused, root } = log;
  const tokens = hasEnded || !root ? tokensOf(run.usage) : root.used.tokens - reused.tokens;
  const paid = hasEnded || !root ? (run.usage?.costMicroUsd ?? 0) : root.used.costMicroUsd - reused.costMicroUsd;
  return (
    <header class="run-head">
      <div class="run-title">
        <Badge status={statusOfRun(run)} />
        <h1 class="clip" title={run.goal}>
          {run.goal}
        </h1>
        {waiting && (
          <a class="button warn" href={href(["runs", run.runId], { event: Number(waiting.last.seq) })}>
            {waiting.waitsFor?.case === "questionAsked" ? "Go to the question" : "Go to the approval"}
          </a>
        )}
        {may.inspect && isAcceptable(change) && (
          <a class="button primary" href={href(["runs", run.runId], { tab: "change" })}>
            Review the change
          </a>
        )}
        <Actions run={run} />
      </div>
      {error && <p class="run-error clip">{error.message.slice(0, 300)}</p>}
      <div class="run-facts">
        <div class="run-meta">
          <a href={href(["agents", run.profile])}>{run.profile}</a>
          <RelativeTime time={run.spawnTime} />
          {tokens > 0 && <span>{compact(tokens)} tokens</span>}
          {paid > 0 && (
            <span>
              {dollars(paid)}
              {run.sourceSeq > 0 && " with its source’s"}
            </span>
          )}
          {reused.tokens > 0 && <span>+ {compact(reused.tokens)} reused for free</span>}
          {log.reviewCostMicroUsd > 0 && <span>+ {dollars(log.reviewCostMicroUsd)} for reviews</span>}
          {may.seeOthers && <span>by {run.principal}</span>}
          {run.sourceRunId && (
            <a href={href(["runs", run.sourceRunId], { event: run.sourceSeq })}>
              {run.sourceSeq
                ? `Fork of ${shortId(run.sourceRunId)} at #${run.sourceSeq}`
                : `Rerun of ${shortId(run.sourceRunId)}`}
            </a>
          )}
          {run.conversationId && run.principal === may.caller.principal && (
            <a href={href(["chat", run.conversationId])}>Its chat</a>
          )}
          {ending && <a href={href(["runs", run.runId], { event: ending.seq })}>Go to the end</a>}
          <span class="id">
            <code title={run.runId}>{shortId(run.runId)}</code>
            <CopyButton label="Copy the run’s id" text={() => run.runId} />
          </span>
          <Labels labels={run.labels} linkTo={runsWithLabel} />
        </div>
        <SearchBox />
      </div>
      {run.state === RunState.PARKED && <Notice>This server cannot go on with the run: {run.parkedReason}</Notice>}
    </header>
  );
}

function Actions({ run }: { run: proto.Run }) {
  const { hasEnded, maySteer, mayOperate } = useRun();
  const [open, setOpen] = useState<"cancel" | "rerun" | "delete" | undefined>(undefined);
  const close = () => setOpen(undefined);
  const { runId, sourceRunId } = run;
  return (
    <div class="buttons">
      {maySteer && !hasEnded && (
        <button type="button" onClick={() => setOpen("cancel")}>
          <Icon name="stop" /> Cancel run
        </button>
      )}
      {mayOperate && (
        <button type="button" onClick={() => setOpen("rerun")}>
          <Icon name="rerun" /> Rerun
        </button>
      )}
      <a class="button" href={href(sourceRunId ? ["compare", sourceRunId, runId] : ["compare", runId])}>
        <Icon name="compare" /> Compare
      </a>
      {maySteer && (hasEnded || run.state === RunState.PARKED) && (
        <button type="button" aria-label="Delete run" title="Delete run" onClick={() => setOpen("delete")}>
          <Icon name="trash" />
        </button>
      )}
      {open === "cancel" && <CancelDialog threadId={runId} name="the run" onClose={close} />}
      {open === "rerun" && <RerunDialog runId={runId} onClose={close} />}
      {open === "delete" && <DeleteDialog runId={runId} onClose={close} />}
    </div>
  );
}

function SearchBox() {
  const query = useRoute().query.get("q") ?? "";
  const box = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent) => {
      const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
      if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping) return;
      event.preventDefault();
      box.current?.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);
  return (
    <div class="search" role="search">
      <Icon name="search" />
      <input
        ref={box}
        type="search"
        aria-label="Search in this run"
        aria-keyshortcuts="/"
        placeholder="Search in this run"
        value={query}
        onKeyDown={moveAmongMatches}
        onInput={({ currentTarget }) => replace(hrefWith({ q: currentTarget.value, found: undefined }))}
      />
      {!query && <kbd aria-hidden="true">/</kbd>}
    </div>
  );
}
