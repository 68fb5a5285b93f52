import { useState } from "preact/hooks";

import { useSession } from "../api/session";
import { useList } from "../api/use-list";
import { useLoad } from "../api/use-load";
import { shortId } from "../format";
import { go, href, useTitle } from "../route";
import { RunsTable } from "../runs/runs-table";
import { Form, TextField } from "../ui/form";
import { ShowMore } from "../ui/show-more";
import { Empty, Loaded } from "../ui/states";

/** Asks which run to compare one with. */
export function ChoosePage({ runId }: { runId: string }) {
  const { reader } = useSession();
  const [typed, setTyped] = useState("");
  const load = useLoad(async (signal) => (await reader.getRun(runId, { maxThreads: 1, signal })).run, [reader, runId]);
  // A pasted link to a run will do.
  const compareWithTyped = () => go(href(["compare", runId, /[0-9a-f]{32}/.exec(typed)?.[0] ?? typed.trim()]));
  useTitle("Compare");
  return (
    <div class="page">
      <h1>Compare</h1>
      <Loaded load={load}>
        {({ goal, profile }) => (
          <>
            <p class="clip">
              <a href={href(["runs", runId])}>
                {shortId(runId)} · {goal}
              </a>
            </p>
            <Form class="filters" onSubmit={compareWithTyped}>
              <TextField label="With the run of this id" isCode required value={typed} onChange={setTyped} />
              <button>Compare</button>
            </Form>
            <h2>Or with another run of {profile}</h2>
            <Others runId={runId} profile={profile} />
          </>
        )}
      </Loaded>
    </div>
  );
}

function Others({ runId, profile }: { runId: string; profile: string }) {
  const { reader } = useSession();
  const list = useList((options) => reader.listRuns({ ...options, profile }), [reader, profile]);
  return (
    <>
      <Loaded load={list.load}>
        {({ items }) => {
          const others = items.filter((run) => run.runId !== runId);
          if (others.length === 0)
            return <Empty icon="compare" title="There is none yet. Fork or rerun this one to make one." />;
          return <RunsTable runs={others} linkTo={(other) => href(["compare", runId, other.runId])} />;
        }}
      </Loaded>
      <ShowMore list={list} />
    </>
  );
}
