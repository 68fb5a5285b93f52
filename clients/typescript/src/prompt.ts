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
  /** A list only if the message holds images or PDFs. */
  content: string | PromptPart[];
  /** Of an `assistant` message. */
  tool_calls?: PromptToolCall[];
  /** The call that a `tool` message answers. */
  tool_call_id?: string;
}

/** `url` and `file_data` hold a key for `getValue`, in place of the file's bytes. */
export type PromptPart =
  | { type: "text"; text: string }
  | { type: "image_url"; image_url: { url: string } }
  | { type: "file"; file: { filename: string; file_data: string } };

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
