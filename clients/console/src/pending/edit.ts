// A call's arguments while a person edits them.
import { parseJson, stringifyJson } from "tenter/web";

import { indented, revealed } from "../format";

interface Field {
  name: string;
  text: string;
  isJson: boolean;
}

/** A field for each argument, or one text for all, in which arguments can also be added and removed. */
export type Edit = { fields: Field[] } | { json: string };

function parsed(text: string, what: string): unknown {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${what} no JSON: ${error instanceof Error ? error.message : ""}`, { cause: error });
  }
}

/** Throws unless `json` is an object. */
export function objectIn(json: string): object {
  const value = parsed(json, "The arguments are");
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  throw new Error("The arguments must be a JSON object.");
}

/** A text area would hide some characters and turn CRLF into LF, so a string that has any of them is edited as JSON. */
function fieldOf([name, value]: [string, unknown]): Field {
  if (typeof value === "string" && revealed(value) === value && !value.includes("\r"))
    return { name, text: value, isJson: false };
  return { name, text: withEscapes(indented(stringifyJson(value))), isJson: true };
}

function withEscapes(json: string): string {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(/[^\n -~]/gu, (mark) => (revealed(mark) === mark ? mark : mark.split("").map(escaped).join("")));
}

export function editOf(json: string): Edit {
  try {
    const fields = Object.entries(objectIn(json)).map(fieldOf);
    return fields.length > 0 ? { fields } : { json };
  } catch {
    return { json };
  }
}

function objectOf(edit: Edit): object {
  if ("json" in edit) return objectIn(edit.json);
  return Object.fromEntries(
    edit.fields.map(({ name, text, isJson }) => [name, isJson ? parsed(text, `The argument ${name} is`) : text]),
  );
}

export function jsonOf(edit: Edit): string {
  return withEscapes(indented(stringifyJson(objectOf(edit))));
}

/** Unset if they are the `original` ones, so that the model is not told of an edit that changed nothing. */
export function argumentsOf(edit: Edit, original: string): object | undefined {
  const edited = objectOf(edit);
  const untouched = editOf(original);
  return "fields" in untouched && jsonOf(untouched) === jsonOf(edit) ? undefined : edited;
}
