// The entry point for Node.
export * from "./common.js";
export { Client, type ClientOptions } from "./node/client.js";
export type { ConnectionOptions } from "./node/endpoint.js";
export { Media, TableFile } from "./node/files.js";
export { Failure, type Call, type ModelOptions } from "./worker/call.js";
export { Frame, type Cell, type Column, type Data } from "./worker/data.js";
export type { Logger } from "./worker/link.js";
export type { FunctionOptions, ToolOptions } from "./worker/offers.js";
export { Worker, type WorkerOptions } from "./worker/worker.js";
