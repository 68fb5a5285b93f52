// What both entry points export.
export type { Approval, Callbacks, Decision, Question } from "./callbacks.js";
export type { Profiles } from "./client.js";
export type {
  ApproveOptions,
  CallOptions,
  ConversationCallOptions,
  GetChangeOptions,
  GetRunOptions,
  GetTableOptions,
  GetUsageOptions,
  ListConversationsOptions,
  ListMessagesOptions,
  ListPendingOptions,
  ListRunsOptions,
  RunFilters,
  WatchOptions,
  WatchRunsOptions,
} from "./options.js";
export type { Conversation, ConversationOptions, SendOptions } from "./conversation.js";
export { TenterError, type Reason } from "./errors.js";
export type { LiveOptions, Update } from "./feed.js";
export type { ForkOptions, ForkSteer, RerunOptions } from "./fork.js";
export { Json, type JsonValue, parseJson, stringifyJson } from "./json.js";
export {
  type JsonSchema,
  OutputError,
  type OutputIssue,
  type OutputOptions,
  type OutputType,
  type TypedResult,
} from "./output.js";
export type { Prompt, PromptMessage, PromptPart, PromptTool, PromptToolCall } from "./prompt.js";
export * as proto from "./proto.js";
export {
  ChangeState,
  DateOrder,
  Network,
  Outcome,
  Priority,
  Risk,
  RunState,
  Sandbox,
  ThreadState,
  ToolStatus,
  Verdict,
  WhenBusy,
} from "./proto.js";
export type { Reply } from "./reply.js";
export type { Budget, Message, Policy, SpawnOptions, StartOptions } from "./requests.js";
export { isTransient } from "./retry.js";
export type { RunChanges } from "./run-changes.js";
export type { TableSettings } from "./table.js";
export type { CancelOptions, Result, SteerOptions, Thread } from "./thread.js";
export type { TokenSource } from "./token.js";
export { Reference, type Input, type Value } from "./values.js";
