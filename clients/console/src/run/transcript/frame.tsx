// What every entry of a transcript has: a head with its number, time and actions, and a body that may be folded.
import { type ComponentChildren, createContext } from "preact";
import { useContext, useState } from "preact/hooks";

import { duration, moment, msOf } from "../../format";
import { threadHref } from "../../route";
import { Icon, type IconName } from "../../ui/icon";
import type { Tone } from "../../ui/status";
import type { Entry } from "../log/entry";
import { useRun } from "../run-context";

/** Which entries the reader has opened or closed. It outlasts them, since those far from the screen are not drawn. */
export const Folds = createContext(new Map<Entry, boolean>());

interface FrameProps {
  entry: Entry;
  icon: IconName;
  tone?: Tone;
  title: ComponentChildren;
  /** One line after the title. */
  summary?: ComponentChildren;
  /** At the right of the head, before the actions. */
  aside?: ComponentChildren;
  /** Shown only when the entry is open. It is a function so that a closed entry loads nothing. */
  details?: () => ComponentChildren;
  opensByItself?: boolean;
  /** Always shown. */
  children?: ComponentChildren;
}

export function Frame({
  entry,
  icon,
  tone = "quiet",
  title,
  summary,
  aside,
  details,
  opensByItself,
  children,
}: FrameProps) {
  const { log, mayOperate, forkAt } = useRun();
  const folds = useContext(Folds);
  const [, setOpen] = useState<boolean | undefined>(undefined);
  const isOpen = folds.get(entry) ?? opensByItself === true;
  const toggle = () => {
    folds.set(entry, !isOpen);
    setOpen(!isOpen);
  };
  const ms = msOf(entry.first.time);
  const heading = (
    <>
      <span class="entry-title">{title}</span>
      <span class="entry-summary clip">{summary}</span>
    </>
  );
  return (
    <>
      <span class={`mark ${tone}`}>
        <Icon name={icon} />
      </span>
      <div class="entry-head">
        {details ? (
          <button type="button" class="entry-toggle" aria-expanded={isOpen} onClick={toggle}>
            {heading}
            <Icon name="chevron" />
          </button>
        ) : (
          <span class="entry-toggle">{heading}</span>
        )}
        <span class="entry-aside">
          {aside}
          <a
            class="entry-seq"
            href={threadHref(entry.first.threadId, { event: entry.seq })}
            title={`${moment(ms)}, ${duration(log.timeOf(entry.first) - (log.root?.spawnMs ?? ms))} into the run`}
            aria-label={`Link to event ${entry.seq}`}
          >
            #{entry.seq}
          </a>
          {mayOperate && (
            <button
              type="button"
              class="plain small"
              aria-label={`Fork from event ${entry.seq}`}
              title="Fork from here"
              onClick={() => forkAt(entry)}
            >
              <Icon name="fork" />
            </button>
          )}
        </span>
      </div>
      <div class="entry-body stack tight">
        {isOpen && details?.()}
        {children}
      </div>
    </>
  );
}

export function Part({ name, children }: { name: string; children: ComponentChildren }) {
  return (
    <div class="part">
      <span class="part-name">{name}</span>
      {children}
    </div>
  );
}
