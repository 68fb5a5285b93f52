// Lets `JSON.stringify` take what the client hands out. An object that needs help gets a `toJSON` of its own that is
// not enumerable, so its keys and its prototype stay the same for spreading, cloning and deep equality.
import { isMessage, toJson } from "@bufbuild/protobuf";
import { TimestampSchema } from "@bufbuild/protobuf/wkt";

import { toBase64 } from "./bytes.js";

// Writable, so that a program can still assign its own.
const HIDDEN = { value: toJSON, writable: true, configurable: true };

/** Makes the object's own fields printable, and not what is nested in them. */
export function printable<T extends object>(holder: T): T {
  // Parsed JSON may have a key of this name, and an output type may freeze what it makes.
  if (!("toJSON" in holder)) Reflect.defineProperty(holder, "toJSON", HIDDEN);
  return holder;
}

/** Makes an object printable, with all the arrays and plain objects in it. */
export function deeplyPrintable<T extends object>(root: T): T {
  // A set also visits what is added meanwhile, and only once, so a cycle ends.
  const holders = new Set<object>([root]);
  for (const holder of holders) {
    for (const item of Object.values(holder) as unknown[]) {
      if (typeof item === "bigint" || item instanceof Uint8Array) printable(holder);
      else if (isPlain(item)) holders.add(item);
    }
  }
  return root;
}

export function isPrintable(value: unknown): boolean {
  return (value as { toJSON?: unknown } | null | undefined)?.toJSON === toJSON;
}

function isPlain(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  return Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
}

function toJSON(this: object): unknown {
  if (Array.isArray(this)) return this.map(printField);
  if (isMessage(this, TimestampSchema)) return toJson(TimestampSchema, this);
  const fields = Object.fromEntries(Object.entries(this).map(([key, item]) => [key, printField(item)]));
  // An error's message is not enumerable.
  return this instanceof Error ? { ...fields, message: this.message } : fields;
}

/** These are the forms of Protobuf's own JSON. Most readers would round a large number. */
function printField(item: unknown): unknown {
  if (typeof item === "bigint") return item.toString();
  if (item instanceof Uint8Array) return toBase64(item);
  return item;
}
