import type { GetUsageOptions, proto } from "tenter/web";

import { useSession } from "../api/session";
import { useLoad, useReloadEvery } from "../api/use-load";
import { capitalised, cost, revealed, whole } from "../format";
import { href, hrefWith, replace, useRoute, useTitle } from "../route";
import { runsWithLabel } from "../runs/labels";
import { type Choice, Select } from "../ui/form";
import { Empty, Loaded, Notice } from "../ui/states";
import { Chart } from "./chart";
import { Quotas } from "./quotas";
import { COLOURS, type Group, groupsOf, type Measure, MEASURES, periodsUpTo, RANGES, stacksOf, sumOf } from "./series";

type Grouping = NonNullable<GetUsageOptions["groupBy"]>[number];

const RELOAD_MS = 15_000;
const GROUPS_SHOWN = 100;

function keyIn<Known extends object>(known: Known, key: string | null): keyof Known | undefined {
  return key !== null && Object.hasOwn(known, key) ? (key as keyof Known) : undefined;
}

function choicesOf(known: Record<string, { label: string }>): Choice[] {
  return Object.entries(known).map(([key, { label }]) => [key, label]);
}

function nameOfGrouping(by: string): string {
  return capitalised(by.replace(/^label\./, ""));
}

export function UsagePage() {
  const { reader, may } = useSession();
  const { query } = useRoute();
  const range = keyIn(RANGES, query.get("range")) ?? "week";
  const by = (query.get("by") ?? "profile") as Grouping;
  const { unit, count } = RANGES[range];
  // Usage is not kept by workspace, so a token that is held to some may ask only about its own principal.
  const principal = may.caller.workspaces && may.caller.principal;
  const load = useLoad(
    async (signal) => {
      const periods = periodsUpTo(Date.now(), unit, count);
      return {
        periods,
        usage: await reader.getUsage({ startTime: new Date(periods[0] ?? 0), groupBy: [unit, by], principal, signal }),
      };
    },
    [reader, unit, count, by, principal],
  );
  useReloadEvery(load, RELOAD_MS);
  useTitle("Usage");
  const hasNoPrices = load.value?.usage.total?.costMicroUsd === 0n;
  const shown = keyIn(MEASURES, query.get("show")) ?? (hasNoPrices ? "tokens" : "cost");
  const groupings = [
    "profile",
    "model",
    "principal",
    ...(load.value?.usage.labelKeys.map((key) => `label.${key}`) ?? []),
  ];
  const set = (name: string) => (value: string) => replace(hrefWith({ [name]: value }));
  return (
    <div class="page">
      <h1>Usage</h1>
      <div class="filters">
        <Select label="Time" value={range} onChange={set("range")} choices={choicesOf(RANGES)} />
        <Select label="Show" value={shown} onChange={set("show")} choices={choicesOf(MEASURES)} />
        <Select
          label="By"
          value={by}
          onChange={set("by")}
          choices={groupings.map((key) => [key, nameOfGrouping(key)])}
        />
      </div>
      <Loaded load={load}>
        {({ periods, usage }) => {
          const measure = MEASURES[shown];
          const groups = groupsOf(usage.rows, by, measure);
          return (
            <>
              <Totals total={usage.total} />
              <p class="muted small-print">These include reviews, which a run’s own figures leave out.</p>
              {groups.length === 0 ? (
                <Empty icon="usage" title="Nothing was used in this time" />
              ) : (
                <section class="card stack" aria-label="Over time">
                  <h2>
                    {measure.label} by {unit} <span class="muted">(UTC)</span>
                  </h2>
                  <Chart
                    periods={periods}
                    stacks={stacksOf(groups, periods, unit, measure)}
                    unit={unit}
                    measure={measure}
                  />
                  <Groups groups={groups} by={by} />
                </section>
              )}
              <Quotas usage={usage} />
            </>
          );
        }}
      </Loaded>
    </div>
  );
}

function Totals({ total }: { total: proto.UsageSum | undefined }) {
  return (
    <dl class="tiles">
      {Object.values(MEASURES).map(({ label, of, format }: Measure) => (
        <div key={label} class="card">
          <dt>{label}</dt>
          <dd>{format(total ? of(total) : 0)}</dd>
        </div>
      ))}
    </dl>
  );
}

function runsOf(by: string, name: string): string | undefined {
  if (!name || by === "model") return undefined;
  return by.startsWith("label.") ? runsWithLabel(by.slice("label.".length), name) : href(["runs"], { [by]: name });
}

function Groups({ groups, by }: { groups: Group[]; by: string }) {
  // Runs are counted under no model, so by model they would be a row with nothing else in it.
  const hasRuns = by !== "model";
  const listed = groups.map((group, rank) => ({ ...group, rank })).filter(({ name }) => hasRuns || name);
  return (
    <>
      <table class="groups" aria-label={`By ${nameOfGrouping(by).toLowerCase()}`}>
        <thead>
          <tr>
            <th>{nameOfGrouping(by)}</th>
            {hasRuns && <th class="number roomy">Runs</th>}
            <th class="number roomy">Model calls</th>
            <th class="number">Tokens</th>
            <th class="number">Cost</th>
          </tr>
        </thead>
        <tbody>
          {listed.slice(0, GROUPS_SHOWN).map(({ name, rows, rank }) => (
            <tr key={name}>
              <td class="clip">
                <span class={`key colour-${Math.min(rank, COLOURS)}`} />
                {runsOf(by, name) ? (
                  <a href={runsOf(by, name)}>{revealed(name)}</a>
                ) : (
                  revealed(name) || <span class="muted">none</span>
                )}
              </td>
              {hasRuns && <td class="number roomy">{whole(sumOf(rows, MEASURES.runs))}</td>}
              <td class="number roomy">{whole(sumOf(rows, MEASURES.calls))}</td>
              <td class="number">{whole(sumOf(rows, MEASURES.tokens))}</td>
              <td class="number">{cost(sumOf(rows, MEASURES.cost))}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {listed.length > GROUPS_SHOWN && (
        <Notice>
          These are the largest {GROUPS_SHOWN} of {whole(listed.length)}. The totals and the chart have them all.
        </Notice>
      )}
    </>
  );
}
