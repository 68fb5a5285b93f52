import { isTransient, TenterError } from "tenter/web";

import { capitalised } from "../format";
import { messageOf } from "./client-internals";

export function hasReason(error: unknown, ...reasons: string[]): boolean {
  return error instanceof TenterError && reasons.includes(error.reason ?? "");
}

export function needsToken(error: unknown): boolean {
  return error instanceof TenterError && error.code === "UNAUTHENTICATED";
}

/** The message as a sentence, without the reason that programs match on. */
export function sentenceOf(error: unknown): string {
  if (!(error instanceof TenterError)) return messageOf(error);
  if (isTransient(error) && !error.reason) return "The server cannot be reached.";
  const said = error.message.replace(/^[A-Z_]+: /, "");
  // A field's name must keep its letters.
  return /^[a-z]+ /.test(said) ? capitalised(said) : said;
}
