export type { Approval, Callbacks, Decision, Question } from "./callbacks.js";
export { Client } from "./client.js";
export type {
  ApproveOptions,
  CallOptions,
  ClientOptions,
  ConversationCallOptions,
  GetUsageOptions,
  ListConversationsOptions,
  ListMessagesOptions,
  ListPendingOptions,
  ListRunsOptions,
  WatchOptions,
} from "./client.js";
export type { ConnectionOptions, TokenSource } from "./connection.js";
export type { Conversation, ConversationOptions, SendOptions } from "./conversation.js";
export { TenterError, type Reason } from "./errors.js";
export type { LiveOptions, Update } from "./feed.js";
export type { ForkOptions, ForkSteer, RerunOptions } from "./fork.js";
export { Json, type JsonValue } from "./json.js";
export { Media } from "./media.js";
export { OutputError, type OutputIssue, type OutputOptions, type OutputType, type TypedResult } from "./output.js";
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
export { TableFile, type TableSettings } from "./table.js";
export type { CancelOptions, Result, SteerOptions, Thread } from "./thread.js";
export { Reference, type Input, type Value } from "./values.js";
export { Failure, type Call, type ModelOptions } from "./worker/call.js";
export { Frame, type Cell, type Column, type Data } from "./worker/data.js";
export type { Logger } from "./worker/link.js";
export type { FunctionOptions, JsonSchema, ToolOptions } from "./worker/offers.js";
export { Worker, type WorkerOptions } from "./worker/worker.js";
