import { useEffect, useMemo, useState } from "preact/hooks";
import { type proto, RunState } from "tenter/web";

import { useSession } from "../api/session";
import { useLoad, useReloadEvery, useReloadOnRuns } from "../api/use-load";
import { whole } from "../format";
import { hrefWith, replace, threadHref, useRoute, useTitle } from "../route";
import { Empty, Loading, Problem } from "../ui/states";
import { ForkDialog } from "./dialogs";
import { Header } from "./header";
import type { Entry } from "./log/entry";
import { useRunLog } from "./log/follow";
import type { RunLog } from "./log/run-log";
import { PromptDialog } from "./prompt";
import { RunContext } from "./run-context";
import { SearchResults } from "./search";
import { ThreadPane } from "./thread-pane";
import { Tree } from "./tree/tree";

/** No stream reports that a run was parked, or that somebody else accepted its change. */
const SUMMARY_MS = 10_000;

export function RunPage({ runId }: { runId: string }) {
  const { reader, may } = useSession();
  const { log, error, retry } = useRunLog(runId);
  const summary = useLoad((signal) => reader.getRun(runId, { maxThreads: 1, signal }), [reader, runId]);
  const run = summary.value?.run;
  const hasEnded = run?.state === RunState.ENDED;
  useReloadOnRuns(summary, (changed) => changed.runId === runId);
  useReloadEvery(summary, SUMMARY_MS);
  const hasNews = !hasEnded && log.hasEnded;
  useEffect(() => {
    if (hasNews) summary.reload();
  }, [hasNews, summary]);
  useTitle(run?.goal.slice(0, 60) ?? "Run");

  const [forked, forkAt] = useState<Entry | undefined>(undefined);
  const maySteer = run !== undefined && may.steer(run.principal);
  const mayOperate = run !== undefined && may.operate(run.principal);
  const view = useMemo(() => ({ log, hasEnded, maySteer, mayOperate, forkAt }), [log, hasEnded, maySteer, mayOperate]);
  if (!summary.value || !run) {
    return (
      <div class="page">
        <h1>Run</h1>
        {summary.error === undefined ? <Loading /> : <Problem error={summary.error} retry={summary.reload} />}
      </div>
    );
  }
  const change = summary.value.threads[0]?.result?.change;
  // What an Accept writes comes after the end of the stream.
  const unread = log.hasEnded ? 0 : Number(summary.value.lastSeq) - log.lastSeq;
  return (
    <RunContext value={view}>
      <div class="run-page">
        <Header run={run} change={change} />
        <Problem error={error ?? summary.error} retry={error ? retry : summary.reload} />
        {unread > 500 && !error && (
          <p class="progress" role="status">
            Reading {whole(summary.value.lastSeq)} events…
          </p>
        )}
        {log.root ? (
          <Panes log={log} isWhole={unread <= 0} change={change} onSettled={summary.reload} />
        ) : (
          !error && <Loading />
        )}
        {forked && <ForkDialog log={log} entry={forked} onClose={() => forkAt(undefined)} />}
      </div>
    </RunContext>
  );
}

interface PanesProps {
  log: RunLog;
  /** All the events that existed when the page opened have been read. */
  isWhole: boolean;
  change: proto.Change | undefined;
  onSettled: () => void;
}

function Panes({ log, isWhole, change, onSettled }: PanesProps) {
  const { query } = useRoute();
  const linked = log.entryAt(Number(query.get("event")));
  const number = query.get("thread");
  const wanted = log.thread(linked?.first.threadId ?? (number ? `${log.id}.${number}` : log.id));
  const search = query.get("q")?.trim();
  const prompt = Number(query.get("prompt"));
  if (!log.root) return null;
  return (
    <div class="panes">
      <Tree
        log={log}
        root={log.root}
        selected={wanted ?? log.root}
        onSelect={(thread) => replace(threadHref(thread.id, { tab: query.get("tab") ?? "" }))}
      />
      {search ? (
        <SearchResults log={log} query={search} />
      ) : wanted ? (
        <ThreadPane key={wanted.id} thread={wanted} linked={linked} rootChange={change} onSettled={onSettled} />
      ) : (
        <div class="thread-pane">
          {isWhole ? <Empty icon="runs" title="The run has no such thread" /> : <Loading />}
        </div>
      )}
      {Number.isSafeInteger(prompt) && prompt > 0 && (
        <PromptDialog runId={log.id} seq={prompt} onClose={() => replace(hrefWith({ prompt: undefined }))} />
      )}
    </div>
  );
}
