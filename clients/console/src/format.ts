// Numbers, times and names as people read them.
import type { proto } from "tenter/web";

export type Timestamp = NonNullable<proto.Event["time"]>;
type Count = number | bigint;

const WHOLE = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
/**
 * Characters that a screen hides, draws as a space, or lets reorder what follows. The joiner and the selector that an
 * emoji needs are none, and nor are the usual line ends.
 */
const HIDDEN =
  /(?![ \t\n]|\r\n)(?!(?<=\p{Extended_Pictographic})\ufe0f)(?!(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?)\u200d\p{Extended_Pictographic})[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
/** What a terminal would draw as a colour or a weight. */
// eslint-disable-next-line no-control-regex -- It begins with the escape character.
const COLOUR_CODE = /\x1b\[[\d;]*m/g;

/** Milliseconds since 1970. */
export function msOf(time: Timestamp | undefined): number {
  return time ? Number(time.seconds) * 1000 + time.nanos / 1e6 : 0;
}

export function whole(count: Count): string {
  return WHOLE.format(count);
}

export function compact(count: Count): string {
  return count < 10_000 ? whole(count) : COMPACT.format(count);
}

export function counted(count: Count, noun: string): string {
  return `${whole(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;
}

export function tokensOf(usage: { inputTokens: bigint; outputTokens: bigint } | undefined): number {
  return usage ? Number(usage.inputTokens + usage.outputTokens) : 0;
}

export function dollars(microUsd: Count): string {
  const usd = Number(microUsd) / 1e6;
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const digits = usd < 1 && Number(microUsd) % 10_000 !== 0 ? 4 : 2;
  return `$${usd.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** A cost of 0 mostly means that the model has no price, so it is not shown as free. */
export function cost(microUsd: Count | undefined): string {
  return microUsd ? dollars(microUsd) : "–";
}

function inTwoUnits(count: number, perLarge: number, large: string, small: string): string {
  const rest = count % perLarge;
  return `${Math.floor(count / perLarge)} ${large}${rest > 0 ? ` ${rest} ${small}` : ""}`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return inTwoUnits(seconds, 60, "min", "s");
  const minutes = Math.round(seconds / 60);
  if (minutes < 1440) return inTwoUnits(minutes, 60, "h", "min");
  return inTwoUnits(Math.round(minutes / 60), 24, "d", "h");
}

export function moment(ms: number): string {
  return MOMENT.format(ms);
}

/** How long ago, or how far ahead, a time is. Beyond a week it is the date. */
export function relative(ms: number, now: number): string {
  const minutes = Math.floor(Math.abs(now - ms) / 60_000);
  if (minutes < 1) return ms > now + 5000 ? "in under a minute" : "just now";
  if (minutes >= 7 * 1440) return DAY.format(ms);
  const hours = Math.floor(minutes / 60);
  const amount = hours < 1 ? `${minutes} min` : hours < 24 ? `${hours} h` : counted(Math.floor(hours / 24), "day");
  return ms > now ? `in ${amount}` : `${amount} ago`;
}

export function bytes(count: Count): string {
  const size = Number(count);
  if (size < 1024) return counted(size, "byte");
  return size < 1 << 20 ? `${(size / 1024).toFixed(1)} KiB` : `${(size / (1 << 20)).toFixed(1)} MiB`;
}

/** A run's id begins with its time, so the end is what tells it from its neighbours. */
export function shortId(id: string): string {
  return id.slice(-8);
}

/** The words of an enum's value, such as `read only`. A newer server may send one that has no name here. */
export function wordOf(names: Record<number, string>, value: number): string {
  return names[value]?.toLowerCase().replaceAll("_", " ") ?? `unknown (${value})`;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function spelled(mark: string): string {
  return `⟨U+${(mark.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}⟩`;
}

/** Spells out the characters with which code could look like other code. */
export function revealed(text: string): string {
  return text.replace(HIDDEN, spelled);
}

/** The same for a name, which could also use a line end to look like two. */
export function revealedName(name: string): string {
  return revealed(name).replace(/[\t\r\n]/g, spelled);
}

/** For prose, where odd spaces are usual: only the marks that make text read in another order than it has. */
export function inOwnOrder(text: string): string {
  return text.replace(/[\u202a-\u202e\u2066-\u2069]/g, spelled);
}

export function withoutColours(output: string): string {
  return output.replace(COLOUR_CODE, "");
}

/** Lays JSON out without parsing its numbers, so that long ones keep their digits. Other text is left as it is. */
export function indented(json: string): string {
  try {
    JSON.parse(json);
  } catch {
    return json;
  }
  let depth = 0;
  let isInString = false;
  // Past this depth, indenting would make the text grow with the square of its length.
  const newLine = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return json.replace(/\\.|\{\}|\[\]|["{}[\],:]|\s+/g, (token) => {
    if (token === '"') isInString = !isInString;
    if (isInString || token === '"' || token === "{}" || token === "[]") return token;
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if ("{[,".includes(token)) return token + newLine();
    if ("}]".includes(token)) return newLine() + token;
    return token === ":" ? ": " : "";
  });
}
