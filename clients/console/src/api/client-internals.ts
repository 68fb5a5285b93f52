// Helpers that the client keeps out of its public API. They come from its build, so the bundle has one copy of each.
export { messageOf } from "../../../typescript/dist/errors.js";
export { pause } from "../../../typescript/dist/sleep.js";
export { randomUuid } from "../../../typescript/dist/uuid.js";
