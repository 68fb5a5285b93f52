// A conversation as turns, and sending the next or another in place of one.
import { type Client, type Input, Outcome, proto, Reference, type SpawnOptions, WhenBusy } from "tenter/web";

import type { Rights } from "../api/rights";

/** One run of a conversation. */
export interface Turn {
  runId: string;
  /** Those of the first run's `history`. */
  earlier: proto.ConversationMessage[];
  goal: proto.ConversationMessage;
  answer: proto.ConversationMessage | undefined;
  hasEnded: boolean;
}

/** Groups messages, which come newest first, by run. An answer whose goal is on a later page is left for that page. */
export function turnsOf(newestFirst: proto.ConversationMessage[]): Turn[] {
  const byRun = new Map<string, proto.ConversationMessage[]>();
  for (const message of newestFirst.toReversed())
    byRun.set(message.runId, [...(byRun.get(message.runId) ?? []), message]);
  return [...byRun].flatMap(([runId, messages]) => {
    const place = messages.findLastIndex(({ role }) => role === proto.Role.USER);
    const goal = messages[place];
    if (!goal) return [];
    return {
      runId,
      earlier: messages.slice(0, place),
      goal,
      answer: messages[place + 1],
      hasEnded: goal.outcome !== Outcome.UNSPECIFIED,
    };
  });
}

/** What a run was started with. It is its first event. */
export async function spawnOf(client: Client, runId: string, signal?: AbortSignal): Promise<proto.Spawned> {
  for await (const update of client.watch(runId, { follow: false, signal })) {
    if (update.type === "event" && update.event.kind.case === "spawned") return update.event.kind.value;
  }
  throw new Error("The run has no first event.");
}

/** No field of a Spawn carries over to the next by itself, and a limit that a chat began with must not lapse. */
export function carriedOver(spawned: proto.Spawned, may: Rights): SpawnOptions {
  const {
    profile,
    assignment,
    policy,
    budget,
    variables,
    labels,
    model,
    autoAccept,
    priority,
    sessionId,
    outputSchema,
  } = spawned;
  const options = { profile, priority, sessionId, interactive: true };
  if (!may.configure) return options;
  return {
    ...options,
    variables,
    labels,
    model,
    autoAccept,
    budget,
    outputSchema: outputSchema ? (JSON.parse(outputSchema) as Record<string, unknown>) : undefined,
    checks: assignment?.checks,
    criteria: assignment?.criteria,
    risk: assignment?.risk,
    review: assignment?.review,
    workspaceRoots: assignment?.workspaceRoots?.names ?? [],
    policy: policy && {
      ask: policy.ask,
      sandbox: policy.sandbox,
      network: policy.network,
      tools: policy.tools?.names,
      hosts: policy.hosts?.names,
      skills: policy.skills?.names,
      mcp: policy.mcp?.names,
    },
  };
}

/** The options of a message that takes the place of `turn`, with that one's inputs. */
export async function inPlaceOf(client: Client, turn: Turn, may: Rights): Promise<SpawnOptions> {
  if ([turn.goal, ...turn.earlier].some(({ textCut }) => textCut))
    throw new Error("The message is too long to send again from here.");
  const spawned = await spawnOf(client, turn.runId);
  const names = Object.keys(spawned.inputs).filter((name) => name !== "history" || turn.earlier.length === 0);
  const history = turn.earlier.map(({ role, text }) => ({
    role: role === proto.Role.USER ? ("user" as const) : ("assistant" as const),
    text,
  }));
  return {
    ...carriedOver(spawned, may),
    inputs: Object.fromEntries(names.map((name): [string, Input] => [name, new Reference(turn.runId, name)])),
    history,
    discardChange: spawned.discardChange,
    afterRunId: spawned.afterRunId,
    fromStart: !spawned.afterRunId,
    whenBusy: WhenBusy.INTERRUPT,
  };
}
