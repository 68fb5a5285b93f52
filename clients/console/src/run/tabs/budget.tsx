import { cost, dollars, duration, whole } from "../../format";
import { threadHref } from "../../route";
import { Facts, Meter, Section } from "../../ui/facts";
import { useNow } from "../../ui/time";
import type { ThreadLog } from "../log/thread-log";
import { useRun } from "../run-context";

function limit(max: number | bigint | undefined): number | undefined {
  return max === undefined ? undefined : Number(max);
}

function Meters({ thread, now, onlyLimited }: { thread: ThreadLog; now: number; onlyLimited?: boolean }) {
  const { used, spawned } = thread;
  const { maxTokens, maxCostMicroUsd, maxLlmCalls, maxAgentRuns, maxDelegations, timeoutS } = spawned.budget ?? {};
  const meters = [
    { label: "Tokens", used: used.tokens, max: limit(maxTokens), format: whole },
    { label: "Cost", used: used.costMicroUsd, max: limit(maxCostMicroUsd), format: dollars },
    { label: "Model calls", used: used.modelCalls, max: maxLlmCalls, format: whole },
    { label: "Time", used: thread.elapsedMs(now), max: timeoutS && timeoutS * 1000, format: duration },
    { label: "Threads", used: used.threads, max: maxAgentRuns, format: whole },
    { label: "Delegations", used: used.threads - 1, max: maxDelegations, format: whole },
  ];
  const shown = meters.filter(({ max }) => !onlyLimited || max !== undefined);
  if (shown.length === 0) return <p class="muted">It has no limit of its own.</p>;
  return (
    <div class="meters">
      {shown.map((meter) => (
        <Meter key={meter.label} {...meter} />
      ))}
    </div>
  );
}

/** A charge must fit the thread's budget and that of each thread above it, so all of them are shown. */
export function BudgetTab({ thread }: { thread: ThreadLog }) {
  const { log } = useRun();
  const now = useNow(thread.result ? undefined : 1000);
  const { used, spawned } = thread;
  const facts = {
    "Input tokens": whole(used.inputTokens),
    "Output tokens": whole(used.outputTokens),
    "Levels below it": spawned.budget?.maxDepth !== undefined && `at most ${spawned.budget.maxDepth}`,
    "Children at once": spawned.budget?.maxParallel !== undefined && `at most ${spawned.budget.maxParallel}`,
  };
  return (
    <>
      <Section title={thread.children.length > 0 ? "This thread and all below it" : "This thread"}>
        <Meters thread={thread} now={now} />
        <Facts facts={facts} />
        {log.reused.tokens > 0 && (
          <p class="muted">Reused answers cost nothing, but count against budgets as they did in the source.</p>
        )}
      </Section>
      {thread.payers.slice(1).map((above) => (
        <Section key={above.id} title={`Within the budget of ${above.path}`}>
          <Meters thread={above} now={now} onlyLimited />
        </Section>
      ))}
      {thread.children.length > 0 && <Children thread={thread} />}
    </>
  );
}

const CHILDREN_LISTED = 20;

function Children({ thread }: { thread: ThreadLog }) {
  const largest = thread.children
    .toSorted((one, other) => other.used.tokens - one.used.tokens)
    .slice(0, CHILDREN_LISTED);
  return (
    <Section
      title={
        thread.children.length > CHILDREN_LISTED ? `The ${CHILDREN_LISTED} children that used most` : "Its children"
      }
    >
      <table>
        <thead>
          <tr>
            <th>Thread</th>
            <th class="number">Calls</th>
            <th class="number">Tokens</th>
            <th class="number">Cost</th>
          </tr>
        </thead>
        <tbody>
          {largest.map(({ id, name, used, isReviewer }) => (
            <tr key={id}>
              <td>
                <a href={threadHref(id, { tab: "budget" })}>{name}</a>{" "}
                {isReviewer && <span class="badge quiet">paid apart</span>}
              </td>
              <td class="number">{whole(used.modelCalls)}</td>
              <td class="number">{whole(used.tokens)}</td>
              <td class="number">{cost(used.costMicroUsd)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Section>
  );
}
