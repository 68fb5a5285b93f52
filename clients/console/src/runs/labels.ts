// Labels as people type them: `key=value`, with commas or line ends between. A part that has one of those is quoted.
import { href } from "../route";

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
/** A comma that no `=` follows is a part of a value. */
const LABEL = new RegExp(
  String.raw`[\s,]*(${QUOTED}|[^=,\n]+?)\s*=[ \t]*(${QUOTED}|.*?)[ \t]*(?:\n|$|,(?=[^,\n]*=|\s*$))`,
  "y",
);

function unquoted(part: string): string {
  return new RegExp(`^${QUOTED}$`).test(part) ? (JSON.parse(part) as string) : part;
}

export function parseLabels(typed: string): Record<string, string> {
  const text = typed.trim();
  const labels = new Map<string, string>();
  LABEL.lastIndex = 0;
  while (LABEL.lastIndex < text.length) {
    const rest = text.slice(LABEL.lastIndex).trim();
    const [, key, value] = LABEL.exec(text) ?? [];
    if (!key?.trim() || value === undefined)
      throw new Error(`Write the label “${rest.split(/[,\n]/)[0] ?? ""}” as key=value.`);
    labels.set(unquoted(key), unquoted(value));
  }
  return Object.fromEntries(labels);
}

/** The address of the runs that have this label. */
export function runsWithLabel(key: string, value: string): string {
  const written = (part: string) => (/[=,"\n\r]|^\s|\s$/.test(part) ? JSON.stringify(part) : part);
  return href(["runs"], { label: `${written(key)}=${written(value)}` });
}
