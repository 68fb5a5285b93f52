// What differs between two runs. Threads are matched by path, and model calls by their place in the thread.
import { type Client, Outcome, type Prompt, type proto, stringifyJson } from "tenter/web";

import { type Line, linesBetween } from "../diff/lines";
import { indented, wordOf } from "../format";
import type { Entry } from "../run/log/entry";
import { readInto } from "../run/log/follow";
import { RunLog } from "../run/log/run-log";
import type { ThreadLog } from "../run/log/thread-log";
import { troubleOf } from "../run/transcript/tool-call";
import { textOf } from "../values/value-view";

export interface Side {
  run: proto.Run;
  log: RunLog;
}

/** One thread's path, with that thread in each run that has it. */
export interface Pair {
  path: string;
  before: ThreadLog | undefined;
  after: ThreadLog | undefined;
}

/** The first model calls that are not the same. One is unset if its run made no such call. */
export interface Parting {
  path: string;
  before: Entry | undefined;
  after: Entry | undefined;
}

export async function readSide(client: Client, runId: string, signal: AbortSignal): Promise<Side> {
  const { run } = await client.getRun(runId, { maxThreads: 1, signal });
  const log = new RunLog(runId);
  await readInto(log, client, { follow: false, signal });
  return { run, log };
}

export function pairsOf(before: RunLog, after: RunLog): Pair[] {
  const byPath = ({ threads }: RunLog) => new Map(threads.map((thread) => [thread.path, thread]));
  const [old, now] = [byPath(before), byPath(after)];
  return [...new Set([...now.keys(), ...old.keys()])].map((path) => ({
    path,
    before: old.get(path),
    after: now.get(path),
  }));
}

/** Without the calls that a restart cut off, each of which is made again. */
function modelCalls(thread: ThreadLog | undefined): Entry[] {
  return (
    thread?.entries.filter(
      (entry) => entry.get("llmCall") && entry.get("llmResult")?.error?.code !== "cut_by_restart",
    ) ?? []
  );
}

export function firstParting(pairs: Pair[]): Parting | undefined {
  const partings = pairs.flatMap(({ path, before, after }) => {
    const [old, now] = [modelCalls(before), modelCalls(after)];
    const hash = (call: Entry | undefined) => call?.get("llmCall")?.requestHash;
    const longer = old.length > now.length ? old : now;
    // Store format 1 kept no hashes, and such calls are not known to be the same.
    const place = longer.findIndex((_, index) => !hash(old[index]) || hash(old[index]) !== hash(now[index]));
    return place < 0 ? [] : [{ path, before: old[place], after: now[place] }];
  });
  // A call that only the earlier run made comes last, since some other difference led to its absence.
  const order = ({ before, after }: Parting) => after?.seq ?? Number.MAX_SAFE_INTEGER / 2 + (before?.seq ?? 0);
  return partings.sort((one, other) => order(one) - order(other))[0];
}

/** A request as lines, so that a changed line of an instruction shows as that. */
export function textOfPrompt({ messages, tools = [], ...settings }: Prompt): string {
  const lines = Object.entries(settings).map(([name, value]) => `${name}: ${stringifyJson(value)}`);
  lines.push(...tools.map((tool) => `tool: ${stringifyJson(tool.function)}`));
  for (const { role, content, tool_calls: calls = [] } of messages) {
    lines.push(`[${role}]`, typeof content === "string" ? content : indented(stringifyJson(content)));
    // Ids are left out, since many providers draw them at random.
    lines.push(...calls.map((call) => `call: ${call.function.name} ${call.function.arguments}`));
  }
  return lines.join("\n");
}

function valueText(value: proto.Value | undefined): string {
  // The key of a stored value is its hash, so two are equal just if their keys are.
  return value?.kind.case === "reference" ? `(a stored value, ${value.kind.value.key})` : textOf(value);
}

function toolCallsOf(thread: ThreadLog | undefined): string {
  const lines = thread?.entries.flatMap((entry) => {
    const [call, result] = [entry.get("toolCall"), entry.get("toolResult")];
    const trouble = result ? troubleOf(result)?.label : "no result";
    const given = entry.get("approvalSettled")?.arguments || valueText(call?.arguments);
    return call ? `${call.name} ${given}${trouble ? ` (${trouble.toLowerCase()})` : ""}` : [];
  });
  return lines?.join("\n") ?? "";
}

function endingOf(thread: ThreadLog | undefined): string {
  if (!thread?.result) return thread ? "(it has not ended)" : "";
  const { outcome, error, change, output } = thread.result;
  const files = change?.files.map(({ how, path }) => `(${how} ${path})`) ?? [];
  const lines = [
    `(${wordOf(Outcome, outcome)})`,
    error && `(error: ${error.message})`,
    change?.tree && `(files: ${change.tree})`,
  ];
  return [...lines, ...files, indented(valueText(output))].filter(Boolean).join("\n");
}

export interface Difference extends Pair {
  toolCalls: () => Line[];
  ending: () => Line[];
}

/** The lines are worked out only for the threads that come into view. */
export function differencesOf(pairs: Pair[]): Difference[] {
  return pairs.flatMap((pair) => {
    const calls = [toolCallsOf(pair.before), toolCallsOf(pair.after)] as const;
    const endings = [endingOf(pair.before), endingOf(pair.after)] as const;
    if (calls[0] === calls[1] && endings[0] === endings[1]) return [];
    return { ...pair, toolCalls: () => linesBetween(...calls), ending: () => linesBetween(...endings) };
  });
}
