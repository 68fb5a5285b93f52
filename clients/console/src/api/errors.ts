import { TenterError } from "tenter/web";

import { capitalised } from "../format";

export function hasReason(error: unknown, ...reasons: string[]): boolean {
  return error instanceof TenterError && reasons.includes(error.reason ?? "");
}

export function needsToken(error: unknown): boolean {
  return error instanceof TenterError && error.code === "UNAUTHENTICATED";
}

/** Whether the same call may well work in a moment. The server's own refusals always have a reason. */
export function isPassing(error: unknown): boolean {
  if (!(error instanceof TenterError)) return false;
  const isBroken = !error.reason && ["CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL", "UNKNOWN"].includes(error.code);
  return error.code === "UNAVAILABLE" || isBroken;
}

/** The message as a sentence, without the reason that programs match on. */
export function sentenceOf(error: unknown): string {
  if (isPassing(error) && error instanceof TenterError && !error.reason) return "The server cannot be reached.";
  const message = error instanceof Error ? error.message : String(error);
  if (!(error instanceof TenterError)) return message;
  const said = message.replace(/^[A-Z_]+: /, "");
  // A field's name must keep its letters.
  return /^[a-z]+ /.test(said) ? capitalised(said) : said;
}
