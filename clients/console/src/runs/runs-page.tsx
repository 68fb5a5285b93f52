import { RunState } from "tenter/web";

import { useSession } from "../api/session";
import { useList } from "../api/use-list";
import { useReloadEvery, useReloadOnRuns } from "../api/use-load";
import { href, useRoute, useTitle } from "../route";
import { Icon } from "../ui/icon";
import { ShowMore } from "../ui/show-more";
import { Empty, Loaded } from "../ui/states";
import { Filters, filtersOf } from "./filters";
import { RunsTable } from "./runs-table";

/** No stream reports what a run has used so far, or that one was parked or deleted. */
const WHILE_AT_WORK_MS = 2000;
const OTHERWISE_MS = 30_000;

export function RunsPage() {
  const { reader, may } = useSession();
  const query = useRoute().query.toString();
  const list = useList(
    (options) => reader.listRuns({ ...filtersOf(new URLSearchParams(query)), ...options }),
    [reader, query],
  );
  const isAtWork = list.load.value?.items.some(
    (run) => run.state === RunState.RUNNING && run.pendingApprovals + run.pendingQuestions === 0,
  );
  useReloadOnRuns(list.load);
  useReloadEvery(list.load, isAtWork ? WHILE_AT_WORK_MS : OTHERWISE_MS);
  useTitle("Runs");
  return (
    <div class="page">
      <header class="page-head">
        <h1>Runs</h1>
        {may.start && (
          <a class="button primary" href={href(["runs", "new"])}>
            <Icon name="plus" /> New run
          </a>
        )}
      </header>
      <Filters />
      <Loaded load={list.load}>
        {({ items }) => {
          if (items.length > 0) return <RunsTable runs={items} linkTo={({ runId }) => href(["runs", runId])} />;
          if (query)
            return (
              <Empty icon="search" title="No run fits these filters">
                <p>They go by a run’s root, and not by the threads below it.</p>
              </Empty>
            );
          return (
            <Empty icon="runs" title="No runs yet">
              <p>Runs appear here as they start, also from the command line or a program.</p>
              {may.start && <a href={href(["runs", "new"])}>Start the first</a>}
            </Empty>
          );
        }}
      </Loaded>
      <ShowMore list={list} />
    </div>
  );
}
