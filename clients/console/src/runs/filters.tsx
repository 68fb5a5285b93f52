// The filters of the list of runs. They live in the URL.
import { useState } from "preact/hooks";
import { Outcome, type RunFilters, RunState } from "tenter/web";

import { useSession } from "../api/session";
import { useProfiles } from "../api/use-profiles";
import { capitalised } from "../format";
import { href, hrefWith, replace, useRoute } from "../route";
import { type Choice, Select, TextField } from "../ui/form";
import { parseLabels } from "./labels";

const STATES = { queued: RunState.QUEUED, running: RunState.RUNNING, ended: RunState.ENDED, parked: RunState.PARKED };
const OUTCOMES = {
  ok: Outcome.OK,
  partial: Outcome.PARTIAL,
  failed: Outcome.FAILED,
  rejected: Outcome.REJECTED,
  cancelled: Outcome.CANCELLED,
};
const HOURS = { hour: 1, day: 24, week: 7 * 24, month: 30 * 24, between: 0 };
const TIMES: Choice[] = [
  ["", "Any"],
  ["hour", "Last hour"],
  ["day", "Last 24 hours"],
  ["week", "Last 7 days"],
  ["month", "Last 30 days"],
  ["between", "Between…"],
];

function choiceOf<T>(query: URLSearchParams, name: string, known: Record<string, T>): T | undefined {
  const word = query.get(name);
  if (word && !Object.hasOwn(known, word))
    throw new Error(`The ${name} “${word}” is none of ${Object.keys(known).join(", ")}.`);
  return word ? known[word] : undefined;
}

function timeOf(query: URLSearchParams, name: string): Date | undefined {
  const text = query.get(name);
  if (text && Number.isNaN(Date.parse(text))) throw new Error(`“${text}” is no time.`);
  return text ? new Date(text) : undefined;
}

/** Throws if the URL has a filter that means nothing, since a list that ignored it would mislead. */
export function filtersOf(query: URLSearchParams): RunFilters {
  const hours = choiceOf(query, "time", HOURS);
  return {
    state: choiceOf(query, "state", STATES),
    outcome: choiceOf(query, "outcome", OUTCOMES),
    profile: query.get("profile") ?? "",
    principal: query.get("principal") ?? "",
    labels: parseLabels(query.get("label") ?? ""),
    spawnedAfter: hours ? new Date(Date.now() - hours * 3_600_000) : timeOf(query, "after"),
    spawnedBefore: timeOf(query, "before"),
  };
}

/** The URL holds a time in UTC, so that it means the same to whoever gets the link. The field shows local time. */
function localTime(iso: string | null): string {
  const time = new Date(iso ?? "");
  return Number.isNaN(time.getTime())
    ? ""
    : new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function choices(known: object): Choice[] {
  return [["", "Any"], ...Object.keys(known).map((word): Choice => [word, word === "ok" ? "OK" : capitalised(word)])];
}

export function Filters() {
  const { query } = useRoute();
  const { may } = useSession();
  const names = useProfiles().value?.profiles.map(({ name }) => name) ?? [];
  const bound = (name: string) => ({
    value: query.get(name) ?? "",
    onChange: (value: string) => replace(hrefWith({ [name]: value })),
  });
  const time = (name: string) => ({
    value: localTime(query.get(name)),
    onChange: (value: string) => replace(hrefWith({ [name]: value && new Date(value).toISOString() })),
  });
  const isBetween = query.get("time") === "between" || query.has("after") || query.has("before");
  return (
    <div class="filters" role="search" aria-label="Filters">
      <Select label="State" {...bound("state")} choices={choices(STATES)} />
      <Select label="Outcome" {...bound("outcome")} choices={choices(OUTCOMES)} />
      <Select label="Profile" {...bound("profile")} choices={[["", "Any"], ...names]} />
      <TypedFilter label="Labels" placeholder="key=value" {...bound("label")} />
      {may.seeOthers && <TypedFilter label="Principal" placeholder="Any" {...bound("principal")} />}
      <Select
        label="Started"
        value={isBetween ? "between" : (query.get("time") ?? "")}
        onChange={(value) => replace(hrefWith({ time: value, after: undefined, before: undefined }))}
        choices={TIMES}
      />
      {isBetween && <TextField label="After" type="datetime-local" {...time("after")} />}
      {isBetween && <TextField label="Before" type="datetime-local" {...time("before")} />}
      {query.size > 0 && (
        <a class="button plain" href={href(["runs"])}>
          Clear
        </a>
      )}
    </div>
  );
}

/** It takes effect on Enter or on leaving it, since half a label is no filter. */
function TypedFilter(props: { label: string; placeholder: string; value: string; onChange: (value: string) => void }) {
  const [draft, setDraft] = useState({ of: props.value, text: props.value });
  const text = draft.of === props.value ? draft.text : props.value;
  const apply = () => {
    setDraft({ of: text.trim(), text: text.trim() });
    props.onChange(text.trim());
  };
  return (
    <div onChange={apply}>
      <TextField
        label={props.label}
        placeholder={props.placeholder}
        value={text}
        onChange={(typed) => setDraft({ of: props.value, text: typed })}
      />
    </div>
  );
}
