// Plain options, and the messages that they become.
import { create, isMessage, type MessageInitShape } from "@bufbuild/protobuf";
import { type Timestamp, timestampFromDate, TimestampSchema } from "@bufbuild/protobuf/wkt";

import type { Callbacks } from "./callbacks.js";
import { wantsLiveOutput, type LiveOptions } from "./feed.js";
import { stringifyJson } from "./json.js";
import type { RunFilters } from "./options.js";
import { type JsonSchema, jsonSchemaOf, type OutputOptions } from "./output.js";
import * as proto from "./proto.js";
import { randomUuid } from "./uuid.js";
import { encodeValue, type Input } from "./values.js";

/** One turn of a conversation. */
export interface Message {
  role: "user" | "assistant";
  text: string;
}

/** Limits on a thread and all below it. They can only lower what the config and the ancestors allow. */
export interface Budget {
  maxDepth?: number;
  maxAgentRuns?: number;
  maxDelegations?: number;
  maxLlmCalls?: number;
  maxParallel?: number;
  maxTokens?: number | bigint;
  timeoutS?: number;
  maxCostMicroUsd?: number | bigint;
}

/** One layer of permissions. Lists hold patterns with `*`. One left out narrows nothing; an empty one allows nothing. */
export interface Policy {
  tools?: string[];
  /** The tools that wait for `approve`. */
  ask?: string[];
  sandbox?: proto.Sandbox;
  network?: proto.Network;
  /** Narrows `Network.ALL` to these, such as `*.example.com` or `example.com:443`. */
  hosts?: string[];
  skills?: string[];
  mcp?: string[];
}

/** What `spawn`, `fork` and `rerun` all take. */
export interface StartOptions extends Callbacks, LiveOptions {
  /** Cancels the thread if it is closed, `signal` aborts or the connection is lost. Otherwise it runs on. */
  cancelOnDisconnect?: boolean;
  /** Default: a new UUID. Give your own to make the call safe to repeat from another process. */
  requestId?: string;
  /** Stops the call, and all later reading of the thread. */
  signal?: AbortSignal | undefined;
}

export interface SpawnOptions extends StartOptions {
  /** Default: the config's root. */
  profile?: string;
  inputs?: Record<string, Input>;
  /** What the work must achieve. Only a review judges them. */
  criteria?: string[];
  /** Commands that must exit 0 on the finished files. */
  checks?: (string | { command: string; root?: string; timeoutS?: number })[];
  /** The operator's names for folders. */
  workspaceRoots?: string[];
  risk?: proto.Risk;
  /** Asks for a review at any risk. */
  review?: boolean;
  /** The conversation so far. */
  history?: Message[];
  /** Runs that share it share memory. */
  sessionId?: string;
  /** Your own tags, which `listRuns` searches and no model sees. */
  labels?: Record<string, string>;
  /** Makes the thread a child of this working `tools` supervisor. */
  parentThreadId?: string;
  budget?: Budget;
  policy?: Policy;
  /** Merges a root's change if it ends OK. */
  autoAccept?: boolean;
  /** `Priority.BATCH` makes the whole run yield to others in the server's queues. */
  priority?: proto.Priority;
  /** Your name for the conversation that the run goes on with. `Client.conversation` sets it. */
  conversationId?: string;
  /** Goes on from this run of the conversation and not from its last, to edit or regenerate a message. */
  afterRunId?: string;
  /** Goes on from no run, so the message replaces the conversation's first. Not with `afterRunId`. */
  fromStart?: boolean;
  /**
   * Starts from the user's folder, without the change that earlier runs left unmerged and without that change's checks,
   * criteria and risk.
   */
  discardChange?: boolean;
  /** What to do if an earlier run of the conversation has not ended. Default: queue. */
  whenBusy?: proto.WhenBusy;
  /** Someone will `answer` questions, so models are offered `ask_user`. Default: whether there is an `onQuestion`. */
  interactive?: boolean;
  /** Fills `{{name}}` in the instructions of the profiles that declare `variables`. */
  variables?: Record<string, string>;
  /** A JSON Schema for the root's answer. It is sent in place of that of `output`. */
  outputSchema?: JsonSchema;
  /** An alias under `llm.models`, in place of the root's own model. */
  model?: string;
}

export function startFields(options: StartOptions) {
  const { requestId, cancelOnDisconnect } = options;
  return { requestId: requestId || randomUuid(), deltas: wantsLiveOutput(options), cancelOnDisconnect };
}

export function spawnRequest(
  goal: string,
  options: SpawnOptions & Partial<OutputOptions<unknown>>,
): proto.SpawnRequest {
  const outputSchema = options.outputSchema ?? (options.output && jsonSchemaOf(options.output));
  const { criteria, risk, review, budget } = options;
  const checks = options.checks?.map((check) => (typeof check === "string" ? { command: check } : check));
  const inputs = Object.entries(options.inputs ?? {}).map(([name, input]) => [name, encodeValue(input)] as const);
  return create(proto.SpawnRequestSchema, {
    ...startFields(options),
    profile: options.profile,
    assignment: { goal, criteria, checks, workspaceRoots: names(options.workspaceRoots), risk, review },
    inputs: Object.fromEntries(inputs),
    history: options.history?.map(encodeMessage),
    sessionId: options.sessionId,
    labels: { ...options.labels },
    parentThreadId: options.parentThreadId,
    budget: budget && { ...budget, maxTokens: big(budget.maxTokens), maxCostMicroUsd: big(budget.maxCostMicroUsd) },
    policy: options.policy && encodePolicy(options.policy),
    autoAccept: options.autoAccept,
    priority: options.priority,
    conversationId: options.conversationId,
    afterRunId: options.afterRunId,
    fromStart: options.fromStart,
    discardChange: options.discardChange,
    whenBusy: options.whenBusy,
    // A child cannot ask for it, and has what its root has.
    interactive: options.interactive ?? (Boolean(options.onQuestion) && !options.parentThreadId),
    variables: { ...options.variables },
    outputSchema: outputSchema && stringifyJson(outputSchema),
    model: options.model,
  });
}

export function encodePolicy(policy: Policy): MessageInitShape<typeof proto.PolicySchema> {
  const { tools, hosts, skills, mcp } = policy;
  return { ...policy, tools: names(tools), hosts: names(hosts), skills: names(skills), mcp: names(mcp) };
}

export function encodeMessage({ role, text }: Message): MessageInitShape<typeof proto.HistoryMessageSchema> {
  return { role: { user: proto.Role.USER, assistant: proto.Role.ASSISTANT }[role], text };
}

export function encodeTime(option: string, time: Date | Timestamp | undefined): Timestamp | undefined {
  if (time === undefined) return undefined;
  if (isDate(time) && !Number.isNaN(time.getTime())) return timestampFromDate(time);
  if (isMessage(time, TimestampSchema)) return time;
  throw new TypeError(`${option} must be a valid Date or a Timestamp`);
}

export function encodeFilters<Filters extends RunFilters>(filters: Filters) {
  return {
    ...filters,
    spawnedAfter: encodeTime("spawnedAfter", filters.spawnedAfter),
    spawnedBefore: encodeTime("spawnedBefore", filters.spawnedBefore),
  };
}

/** `instanceof` would miss a date from another frame or `vm` context. */
function isDate(value: unknown): value is Date {
  return Object.prototype.toString.call(value) === "[object Date]";
}

function names(list?: string[]) {
  return list && { names: list };
}

function big(count?: number | bigint) {
  return count === undefined ? undefined : BigInt(count);
}
