// The script of every page. Tests call it as the global `app`.
export * as tenter from "tenter";
export { listen, urlOf } from "./event-source.js";
export { follow, ourStory, read } from "./our-client.js";
export { attempts } from "./other-origin.js";
export { theirStory } from "./their-clients.js";
