import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

import { useSession } from "../api/session";
import { useLoad, useReloadOnRuns } from "../api/use-load";
import { DiffLines } from "../diff/diff-view";
import { linesBetween } from "../diff/lines";
import { cost, counted, dollars, duration, msOf, shortId, whole } from "../format";
import { href, threadHref, useTitle } from "../route";
import type { Entry } from "../run/log/entry";
import { Part } from "../run/transcript/frame";
import { Section } from "../ui/facts";
import { LongList } from "../ui/long-list";
import { Empty, Loaded, Notice } from "../ui/states";
import { Badge, statusOfRun } from "../ui/status";
import {
  type Difference,
  differencesOf,
  firstParting,
  pairsOf,
  type Parting,
  readSide,
  type Side,
  textOfPrompt,
} from "./comparison";

export function ComparePage({ beforeId, afterId }: { beforeId: string; afterId: string }) {
  const { reader } = useSession();
  const load = useLoad(
    async (signal) => {
      const before = await readSide(reader, beforeId, signal);
      const after = await readSide(reader, afterId, signal);
      const pairs = pairsOf(before.log, after.log);
      return { before, after, parting: firstParting(pairs), differences: differencesOf(pairs) };
    },
    [reader, beforeId, afterId],
  );
  const isFinal = load.value?.before.log.hasEnded === true && load.value.after.log.hasEnded;
  useReloadOnRuns(load, ({ runId }) => [beforeId, afterId].includes(runId), !isFinal);
  useTitle("Compare");
  return (
    <div class="page">
      <header class="page-head">
        <h1>Compare</h1>
        <div class="buttons">
          <a class="button" href={href(["compare", afterId, beforeId])}>
            Swap
          </a>
          <a class="button" href={href(["compare", beforeId])}>
            Choose another
          </a>
        </div>
      </header>
      <Loaded load={load}>
        {({ before, after, parting, differences }) => (
          <>
            <Totals sides={[before, after]} />
            {!isFinal && <Notice>A run has not ended, so what it has yet to do shows as a difference.</Notice>}
            {!parting && differences.length === 0 && (
              <Empty icon="check" title="Their requests, tool calls and outputs are the same" />
            )}
            {parting && <FirstDifference parting={parting} />}
            {parting && differences.length === 0 && <p class="muted">Their tool calls and outputs are the same.</p>}
            {differences.length > 0 && (
              <Section level={2} title={`${counted(differences.length, "thread")} with other calls or another ending`}>
                <div>
                  <LongList items={differences} rowHeight={240}>
                    {(difference) => <ThreadDifference key={difference.path} difference={difference} />}
                  </LongList>
                </div>
              </Section>
            )}
          </>
        )}
      </Loaded>
    </div>
  );
}

function differs([one, other]: ComponentChildren[]): boolean {
  return typeof one === "string" && one !== other;
}

function Totals({ sides }: { sides: Side[] }) {
  const count = ({ log }: Side, counts: (entry: Entry) => unknown) =>
    log.threads.reduce((sum, { entries }) => sum + entries.filter(counts).length, 0);
  const reused = (side: Side) => count(side, (entry) => entry.get("llmResult")?.reused);
  const rows: Record<string, (side: Side) => ComponentChildren> = {
    Run: ({ run }) => (
      <a href={href(["runs", run.runId])}>
        {shortId(run.runId)} · {run.goal}
      </a>
    ),
    Status: ({ run }) => <Badge status={statusOfRun(run)} />,
    Config: ({ run }) => run.configHash.slice(0, 12),
    Threads: ({ log }) => whole(log.threads.length),
    "Model calls": (side) =>
      `${whole(side.log.root?.used.modelCalls ?? 0)}${reused(side) > 0 ? ` (${whole(reused(side))} reused)` : ""}`,
    "Tool calls": (side) => whole(count(side, (entry) => entry.get("toolCall"))),
    Tokens: ({ log }) => whole(log.root?.used.tokens ?? 0),
    Cost: ({ log: { root, reused } }) => {
      const full = root?.used.costMicroUsd ?? 0;
      return `${cost(full)}${reused.costMicroUsd > 0 ? ` (${dollars(full - reused.costMicroUsd)} paid)` : ""}`;
    },
    Reviews: ({ log }) => cost(log.reviewCostMicroUsd),
    Took: ({ run }) => (run.endTime ? duration(msOf(run.endTime) - msOf(run.spawnTime)) : "–"),
  };
  return (
    <table class="card totals" aria-label="Totals">
      <thead>
        <tr>
          <td />
          <th>Before (−)</th>
          <th>After (+)</th>
        </tr>
      </thead>
      <tbody>
        {Object.entries(rows).map(([name, cell]) => (
          <tr key={name} class={differs(sides.map(cell)) ? "differs" : undefined}>
            <th scope="row">{name}</th>
            {sides.map((side, index) => (
              <td key={index} class="clip">
                {cell(side)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function FirstDifference({ parting: { path, before, after } }: { parting: Parting }) {
  const { may } = useSession();
  const link = (call: Entry | undefined, side: string) =>
    call ? (
      <a href={threadHref(call.first.threadId, { event: call.seq })}>{`call #${call.seq} ${side}`}</a>
    ) : (
      `no such call ${side}`
    );
  return (
    <Section level={2} title="The first request that differs">
      <p>
        <code>{path}</code>: {link(before, "before")}, and {link(after, "after")}.
      </p>
      {before && after && may.inspect && <RequestDifference before={before} after={after} />}
    </Section>
  );
}

function RequestDifference({ before, after }: { before: Entry; after: Entry }) {
  const { reader } = useSession();
  const { runId: beforeId, seq: beforeSeq } = before.first;
  const { runId: afterId, seq: afterSeq } = after.first;
  const load = useLoad(
    async (signal) => {
      const old = await reader.getPrompt(beforeId, beforeSeq, { signal });
      return linesBetween(textOfPrompt(old), textOfPrompt(await reader.getPrompt(afterId, afterSeq, { signal })));
    },
    [reader, beforeId, beforeSeq, afterId, afterSeq],
  );
  return (
    <Loaded load={load}>
      {(lines) =>
        lines.length > 0 ? (
          <DiffLines lines={lines} />
        ) : (
          <p class="muted">They differ only in the ids of earlier tool calls.</p>
        )
      }
    </Loaded>
  );
}

function ThreadDifference({ difference }: { difference: Difference }) {
  const { path, before, after } = difference;
  const parts = useMemo(() => ({ "Tool calls": difference.toolCalls(), Ending: difference.ending() }), [difference]);
  return (
    <article class="card stack difference">
      <div class="buttons">
        <h3 class="grow clip">{path}</h3>
        {before ? <a href={threadHref(before.id)}>Before</a> : <span class="muted">New</span>}
        {after ? <a href={threadHref(after.id)}>After</a> : <span class="muted">Gone</span>}
      </div>
      {Object.entries(parts).map(
        ([name, lines]) =>
          lines.length > 0 && (
            <Part key={name} name={name}>
              <DiffLines lines={lines} />
            </Part>
          ),
      )}
    </article>
  );
}
