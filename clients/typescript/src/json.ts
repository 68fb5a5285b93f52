// JSON in which large integers survive. Node 20 shows a reviver no source text, so they cross as marked strings.
import { isPrintable, printable } from "./printable.js";
import { randomUuid } from "./uuid.js";

/** Parsed JSON. An integer that a `number` cannot hold exactly is a `bigint`. */
export type JsonValue = null | boolean | number | bigint | string | JsonValue[] | { [key: string]: JsonValue };

/** Sends a value as JSON. Only a string needs it, since that would be sent as text. */
export class Json {
  constructor(readonly value: unknown) {}

  toJSON(): unknown {
    return this.value;
  }
}

/** As `JSON.stringify`, but a `bigint` is written as a number, and what JSON cannot hold is refused. */
export function stringifyJson(value: unknown): string {
  const mark = randomUuid();
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key, item: unknown) {
    // Its printed form would turn large integers and bytes into strings.
    if (isPrintable(this[key])) return this[key];
    if (typeof item === "bigint") return `${mark}${item}`;
    // JSON.stringify would turn each of these into something else, in silence.
    if (typeof item === "number" && !Number.isFinite(item)) throw new TypeError(`${item} cannot be sent as JSON`);
    if (item instanceof Map || item instanceof Set || item instanceof Promise) {
      throw new TypeError(`a ${item.constructor.name} cannot be sent as JSON`);
    }
    // `item` is what toJSON made of it, which hides a Buffer.
    if (ArrayBuffer.isView(this[key])) throw new TypeError("bytes cannot be sent as JSON");
    return item;
  }) as string | undefined;
  if (text === undefined) throw new TypeError(`a value of the type ${typeof value} cannot be sent as JSON`);
  return text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
}

/** As `JSON.parse`, but an integer that a `number` cannot hold exactly becomes a `bigint`. */
export function parseJson(text: string): JsonValue {
  if (!/\d{16}/.test(text)) return JSON.parse(text) as JsonValue;
  const mark = randomUuid();
  let isInString = false;
  // Strings are tracked by their quotes, since a pattern for a whole string overflows the stack on a long one.
  const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString;
    const isLarge = !isInString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isLarge ? `"${mark}${token}"` : token;
  });
  function revive(this: object, _key: string, item: unknown) {
    if (typeof item !== "string" || !item.startsWith(mark)) return item;
    printable(this);
    return BigInt(item.slice(mark.length));
  }
  return JSON.parse(marked, revive) as JsonValue;
}
