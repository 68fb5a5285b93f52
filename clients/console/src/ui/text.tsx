// Text that somebody else wrote. It may be of any length, and is only ever put into text nodes.
import { useState } from "preact/hooks";

import { counted, revealed, revealedName } from "../format";
import { Icon } from "./icon";

/** A browser lays out about this much without a pause that one would notice. */
const STEP_CHARS = 20_000;

interface TextProps {
  text: string;
  /** In a box, in a fixed-width font, and with hidden characters spelled out. */
  isCode?: boolean;
  /** Shows all of it at once, for what a person decides on. */
  isWhole?: boolean;
}

export function LongText({ text, isCode, isWhole }: TextProps) {
  const [limit, setLimit] = useState(STEP_CHARS);
  const shown = isWhole ? text : text.slice(0, limit);
  return (
    <>
      {isCode ? <pre class="code-box">{revealed(shown)}</pre> : <p class="text">{shown}</p>}
      {shown.length < text.length && (
        <button type="button" class="small more" onClick={() => setLimit(limit * 4)}>
          Show more ({counted(text.length - shown.length, "character")} left)
        </button>
      )}
    </>
  );
}

/** The end of a text that is still growing. */
export function GrowingText({ text, isCode }: TextProps) {
  const shown = text.length > STEP_CHARS ? `…${text.slice(-STEP_CHARS)}` : text;
  return isCode ? <pre class="code-box growing">{revealed(shown)}</pre> : <p class="text growing">{shown}</p>;
}

export function Labels({
  labels,
  linkTo,
}: {
  labels: Record<string, string>;
  linkTo?: (key: string, value: string) => string;
}) {
  return (
    <>
      {Object.entries(labels).map(([key, value]) => {
        const label = `${key}=${value}`;
        const Chip = linkTo ? "a" : "span";
        return (
          <Chip key={key} class="chip" title={label} href={linkTo?.(key, value)}>
            {revealedName(label)}
          </Chip>
        );
      })}
    </>
  );
}

export function CopyButton({ label, text }: { label: string; text: () => string }) {
  const [isCopied, setCopied] = useState(false);
  // A page that came over plain HTTP from another machine has no clipboard.
  if (!("clipboard" in navigator)) return null;
  const copy = async () => {
    await navigator.clipboard.writeText(text());
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return (
    <button type="button" class="plain small" aria-label={label} title={label} onClick={() => void copy()}>
      <Icon name={isCopied ? "check" : "copy"} />
    </button>
  );
}

/** Saves bytes as a file. Their type is never one that a browser would open as a page. */
export function download(name: string, data: Uint8Array | string): void {
  const url = URL.createObjectURL(new Blob([data as BlobPart], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
