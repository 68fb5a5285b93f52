import type { proto } from "tenter/web";

import { useSession } from "../api/session";
import { type List, useList } from "../api/use-list";
import { useReloadEvery, useReloadOnRuns } from "../api/use-load";

/** No stream reports a second call in a run that already waits, or the first of two being settled. */
const RELOAD_MS = 5000;

/** The approvals and questions that wait, kept current. */
export function usePending(): List<proto.Pending> {
  const { reader } = useSession();
  const list = useList((options) => reader.listPending(options), [reader]);
  const listed = list.load.value?.items;
  useReloadOnRuns(
    list.load,
    (run) =>
      run.pendingApprovals + run.pendingQuestions > 0 || listed?.some(({ runId }) => runId === run.runId) !== false,
  );
  useReloadEvery(list.load, listed?.length ? RELOAD_MS : undefined);
  return list;
}
