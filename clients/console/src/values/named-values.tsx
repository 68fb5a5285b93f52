import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { proto } from "tenter/web";

import { bytes, revealedName } from "../format";
import { Icon } from "../ui/icon";
import { textOf, ValueView } from "./value-view";

/** A value under its name. It is not drawn, and so not fetched, until it is opened. */
export function Folded({ name, note, children }: { name: string; note?: string; children: ComponentChildren }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class="folded" onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <Icon name="chevron" />
        <code>{revealedName(name)}</code>
        <span class="muted clip">{note}</span>
      </summary>
      {isOpen && children}
    </details>
  );
}

function noteOn(value: proto.Value): string {
  if (value.kind.case !== "reference") return textOf(value).slice(0, 200);
  const { mediaName, sizeBytes } = value.kind.value;
  return [revealedName(mediaName), bytes(sizeBytes)].filter(Boolean).join(" · ");
}

export function NamedValues({ values }: { values: Record<string, proto.Value> }) {
  const named = Object.entries(values);
  if (named.length === 0) return null;
  return (
    <div>
      {named.map(([name, value]) => (
        <Folded key={name} name={name} note={noteOn(value)}>
          <ValueView value={value} look="code" />
        </Folded>
      ))}
    </div>
  );
}
