import type { ComponentChildren } from "preact";

import { inOwnOrder } from "../format";

/** Names and their values. One whose value is empty is left out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          Boolean(value) && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Section({ title, level = 3, children }: { title: string; level?: 2 | 3; children: ComponentChildren }) {
  const Heading = `h${level}` as const;
  return (
    <section class="section">
      <Heading>{title}</Heading>
      {children}
    </section>
  );
}

export function Bullets({ items }: { items: readonly string[] }) {
  if (items.length === 0) return null;
  return (
    <ul class="bullets">
      {items.map((item, index) => (
        <li key={index}>{inOwnOrder(item)}</li>
      ))}
    </ul>
  );
}

interface MeterProps {
  label: string;
  used: number;
  /** Unset if there is no limit. */
  max: number | undefined;
  format: (amount: number) => string;
}

export function Meter({ label, used, max, format }: MeterProps) {
  const share = max === undefined ? 0 : max > 0 ? used / max : 1;
  return (
    <div class="meter">
      <span>{label}</span>
      <span class="number">
        {format(used)} <span class="muted">{max === undefined ? "· no limit" : `of ${format(max)}`}</span>
      </span>
      {max !== undefined && (
        <div class={`meter-track ${share >= 1 ? "bad" : share >= 0.8 ? "warn" : "busy"}`} aria-hidden="true">
          <div style={{ width: `${Math.min(share, 1) * 100}%` }} />
        </div>
      )}
    </div>
  );
}
