// The entry point for browsers, and whatever else has `fetch`. Nothing below it may import a module of Node's.
/// <reference lib="esnext.disposable" preserve="true" />
export * from "./common.js";
export { Media } from "./media.js";
export { TableFile } from "./table.js";
export { Client, type ClientOptions } from "./web/client.js";
export type { ConnectionOptions } from "./web/endpoint.js";
