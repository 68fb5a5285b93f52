// The document of `getPrompt`. Its names are those of the Chat Completions API.
import type { JsonValue } from "./json.js";

/** The request of one model call, in the shape of Chat Completions whichever API served it. */
export interface Prompt {
  model: string;
  messages: PromptMessage[];
  tools?: PromptTool[];
  temperature?: number;
  reasoning_effort?: string;
  max_completion_tokens?: number;
  response_format?: { type: "json_object" } | { type: "json_schema"; json_schema: { name: string; schema: JsonValue } };
}

export interface PromptMessage {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  /** Of an `assistant` message. */
  tool_calls?: PromptToolCall[];
  /** The call that a `tool` message answers. */
  tool_call_id?: string;
}

export interface PromptToolCall {
  id: string;
  type: "function";
  /** `arguments` is the text that the model wrote, which need not be valid JSON. */
  function: { name: string; arguments: string };
}

export interface PromptTool {
  type: "function";
  /** `parameters` is a JSON Schema. */
  function: { name: string; description: string; parameters: JsonValue };
}
