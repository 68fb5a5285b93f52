// The lines of a diff, from a patch of git's or from two texts.
import { structuredPatch } from "diff";

export interface Line {
  kind: "file" | "hunk" | "added" | "removed" | "same" | "note";
  text: string;
  /** Its numbers before and after, where it has them. */
  before?: number;
  after?: number;
  /** On a line that stands for many: shows them. */
  unfold?: () => void;
}

/** After this long, two texts are shown as replaced whole. */
const PATIENCE_MS = 1000;
/** What a header says that is worth showing. */
const NOTED = /^(?:(new file|deleted file|old|new) mode|index \S+) (\d+)$/;
const MODES: Partial<Record<string, string>> = {
  "100755": "executable",
  "120000": "a symbolic link",
  "160000": "a submodule",
};
const WHAT: Partial<Record<string, string>> = { old: "It was", new: "It is now" };
export const BINARY_NOTE = "Binary, or too large to compare. The saved patch holds it.";

/** Empty if the header's line says nothing of note. */
function noteOn(line: string): string {
  if (line === "GIT binary patch" || line.startsWith("Binary files ")) return BINARY_NOTE;
  const [, what = "", number = ""] = NOTED.exec(line) ?? [];
  const mode = MODES[number];
  if (WHAT[what]) return `${WHAT[what]} ${mode ?? "a plain file"}`;
  return [what, mode].filter(Boolean).join(", ");
}

/** Numbers the lines of one hunk, each of which begins with its mark. */
function numberer(before: number, after: number): (line: string) => Line {
  return (line) => {
    const text = line.slice(1);
    if (line.startsWith("+")) return { kind: "added", text, after: after++ };
    if (line.startsWith("-")) return { kind: "removed", text, before: before++ };
    if (line.startsWith("\\")) return { kind: "note", text: text.trim() };
    return { kind: "same", text, before: before++, after: after++ };
  };
}

/** git quotes an unusual name, and writes its bytes with C's escapes. */
function unquoted(name: string): string {
  if (!name.startsWith('"')) return name;
  const named: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };
  const codes = [...name.slice(1, -1).matchAll(/\\([0-7]{3})|\\(.)|./gs)].map(([all, octal, letter]) =>
    octal ? parseInt(octal, 8) : (letter ? (named[letter] ?? letter) : all).charCodeAt(0),
  );
  return new TextDecoder().decode(new Uint8Array(codes));
}

/** Tenter's patches have no renames, so the two names in a header are of the same length. */
function pathIn(header: string): string {
  const names = header.slice("diff --git ".length);
  return unquoted(names.slice((names.length + 1) / 2)).slice("b/".length);
}

export function linesOfPatch(patch: string): Line[] {
  const lines: Line[] = [];
  let inHunk: ((line: string) => Line) | undefined;
  for (const line of patch.split("\n")) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(line);
    if (line.startsWith("diff --git ")) {
      inHunk = undefined;
      lines.push({ kind: "file", text: pathIn(line) });
    } else if (hunk) {
      inHunk = numberer(Number(hunk[1]), Number(hunk[2]));
      lines.push({ kind: "hunk", text: line });
    } else if (inHunk && line) {
      lines.push(inHunk(line));
    } else if (noteOn(line)) {
      lines.push({ kind: "note", text: noteOn(line) });
    }
  }
  return lines;
}

/** Empty if the texts are the same. */
export function linesBetween(before: string, after: string): Line[] {
  const ended = (text: string) => text && `${text}\n`;
  const patch = structuredPatch("", "", ended(before), ended(after), "", "", { context: 2, timeout: PATIENCE_MS });
  const marked = (mark: string, text: string) => text.split("\n").map((line) => mark + line);
  const hunks = patch?.hunks ?? [{ oldStart: 1, newStart: 1, lines: [...marked("-", before), ...marked("+", after)] }];
  return hunks.flatMap(({ oldStart, newStart, lines }, index): Line[] => [
    ...(index > 0 ? [{ kind: "hunk" as const, text: "…" }] : []),
    ...lines.map(numberer(oldStart, newStart)),
  ]);
}
