// The options of a run that is made from another, and the messages that they become.
import { create } from "@bufbuild/protobuf";

import * as proto from "./proto.js";
import { startFields, type StartOptions } from "./requests.js";

/** The schema of the answer and `interactive` are the source's, so `output` only parses and `onQuestion` only answers. */
export interface RerunOptions extends StartOptions {
  /**
   * A tool call that could have an outside effect gets the source's result, if the source made the same call. Any other
   * is denied, unless this is set. Then it is made, under the usual policy and approvals.
   */
  liveTools?: boolean;
}

export interface ForkOptions extends RerunOptions {
  /** Messages for the next model request of threads that are live at that point. A string is for the root. */
  steers?: (string | ForkSteer)[];
}

export interface ForkSteer {
  /** Such as `lead/writer`. Default: the root. */
  path?: string;
  message: string;
}

export function forkRequest(runId: string, atSeq: bigint, options: ForkOptions): proto.ForkRequest {
  const steers = options.steers?.map((steer) => (typeof steer === "string" ? { message: steer } : steer));
  const { liveTools } = options;
  return create(proto.ForkRequestSchema, { ...startFields(options), runId, atSeq, steers, liveTools });
}

export function rerunRequest(runId: string, options: RerunOptions): proto.RerunRequest {
  return create(proto.RerunRequestSchema, { ...startFields(options), runId, liveTools: options.liveTools });
}
