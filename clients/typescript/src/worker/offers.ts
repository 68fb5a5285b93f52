import { create } from "@bufbuild/protobuf";

import { parseJson, stringifyJson } from "../json.js";
import type { JsonSchema } from "../output.js";
import * as proto from "../proto.js";
import type { Call } from "./call.js";

export interface FunctionOptions {
  /** Calling it twice does no harm, so a call that was cut off is sent again. */
  idempotent?: boolean;
  /** The server holds the output to it. */
  resultSchema?: JsonSchema;
}

export interface ToolOptions {
  /** What the model is told that it does. */
  description: string;
  /** The schema of an object. The server holds the model's arguments to it. Default: any object. */
  parameters?: JsonSchema;
  /** Calling it twice does no harm, so a call that was cut off is sent again. */
  idempotent?: boolean;
}

export type FunctionBody = (call: Call) => unknown;
export type ToolBody<Arguments> = (args: Arguments, call: Call) => unknown;

/** What a worker announces, and the code behind each name. */
export class Offers {
  readonly announcement: proto.Announcement;
  readonly #functions = new Map<string, FunctionBody>();
  readonly #tools = new Map<string, ToolBody<never>>();

  constructor(pool: string, maxCalls: number | undefined) {
    this.announcement = create(proto.AnnouncementSchema, { pool, maxCalls });
  }

  addFunction(name: string, { idempotent, resultSchema }: FunctionOptions, body: FunctionBody): void {
    const offer = { name, idempotent, resultSchema: resultSchema && stringifyJson(resultSchema) };
    this.announcement.functions.push(create(proto.FunctionOfferSchema, offer));
    this.#functions.set(name, body);
  }

  addTool(name: string, { description, parameters, idempotent }: ToolOptions, body: ToolBody<never>): void {
    const offer = { name, description, idempotent, parameters: stringifyJson(parameters ?? { type: "object" }) };
    this.announcement.tools.push(create(proto.ToolOfferSchema, offer));
    this.#tools.set(name, body);
  }

  invoke({ name, work }: proto.Call, call: Call): unknown {
    const [asFunction, asTool] = [this.#functions.get(name), this.#tools.get(name)];
    if (work.case === "function" && asFunction) return asFunction(call);
    // The server has held the arguments to the tool's schema.
    if (work.case === "tool" && asTool) return asTool(parseJson(work.value.arguments) as never, call);
    throw new Error(`this worker offers no ${work.case ?? "such work as"} \`${name}\``);
  }
}
