// Sums of usage, arranged for a chart and a table.
import type { proto } from "tenter/web";

import { compact, dollars, tokensOf } from "../format";

const HOUR_MS = 3_600_000;
/** The chart has a colour for each of the largest groups, and one for the rest. */
export const COLOURS = 6;

export type Unit = "hour" | "day" | "month";

export const RANGES = {
  day: { label: "Last 24 hours", unit: "hour", count: 24 },
  week: { label: "Last 7 days", unit: "day", count: 7 },
  month: { label: "Last 30 days", unit: "day", count: 30 },
  year: { label: "Last 12 months", unit: "month", count: 12 },
} as const;

export interface Measure {
  label: string;
  of: (sum: proto.UsageSum) => number;
  format: (amount: number) => string;
}

export const MEASURES = {
  cost: { label: "Cost", of: (sum) => Number(sum.costMicroUsd), format: dollars },
  tokens: { label: "Tokens", of: tokensOf, format: compact },
  calls: { label: "Model calls", of: (sum) => Number(sum.llmCalls), format: compact },
  runs: { label: "Runs", of: (sum) => Number(sum.runs), format: compact },
} satisfies Record<string, Measure>;

/** The starts of the last `count` hours, days or months, in UTC as the server keeps them. */
export function periodsUpTo(now: number, unit: Unit, count: number): number[] {
  const today = new Date(now);
  const length = unit === "hour" ? HOUR_MS : 24 * HOUR_MS;
  return Array.from({ length: count }, (_, index) => {
    const back = count - 1 - index;
    if (unit === "month") return Date.UTC(today.getUTCFullYear(), today.getUTCMonth() - back);
    return (Math.floor(now / length) - back) * length;
  });
}

export function nameOfPeriod(start: number, unit: Unit): string {
  const parts = {
    hour: { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
    day: { month: "short", day: "numeric" },
    month: { month: "short", year: "numeric" },
  } as const;
  return new Date(start).toLocaleString("en-US", { ...parts[unit], timeZone: "UTC" });
}

export interface Group {
  /** Empty for the runs that lack the label, and for what is counted under no model. */
  name: string;
  rows: proto.UsageSum[];
}

export function sumOf(rows: proto.UsageSum[], measure: Measure): number {
  return rows.reduce((sum, row) => sum + measure.of(row), 0);
}

/** The largest first. */
export function groupsOf(rows: proto.UsageSum[], by: string, measure: Measure): Group[] {
  const groups = new Map<string, Group & { sum: number }>();
  for (const row of rows) {
    const name = row.group[by] ?? "";
    const group = groups.get(name) ?? { name, rows: [], sum: 0 };
    group.rows.push(row);
    group.sum += measure.of(row);
    groups.set(name, group);
  }
  return [...groups.values()].sort((one, other) => other.sum - one.sum);
}

/** For each period, the amount of each colour. */
export function stacksOf(groups: Group[], periods: number[], unit: Unit, measure: Measure): number[][] {
  const stacks = new Map(periods.map((start) => [start, Array<number>(COLOURS + 1).fill(0)]));
  groups.forEach(({ rows }, rank) => {
    const colour = Math.min(rank, COLOURS);
    for (const row of rows) {
      const stack = stacks.get(Date.parse(row.group[unit] ?? ""));
      if (stack) stack[colour] = (stack[colour] ?? 0) + measure.of(row);
    }
  });
  return [...stacks.values()];
}
