// How a run, a thread or a call stands. Each has words and a shape, so nothing is told by colour alone.
import { Outcome, type proto, RunState } from "tenter/web";

import { capitalised, wordOf } from "../format";
import { Icon, type IconName } from "./icon";

export type Tone = "good" | "bad" | "warn" | "busy" | "quiet";

export interface Status {
  label: string;
  tone: Tone;
  icon: IconName;
}

export const RUNNING: Status = { label: "Running", tone: "busy", icon: "ring" };
export const QUEUED: Status = { label: "Queued", tone: "quiet", icon: "clock" };
export const NEEDS_PERSON: Status = { label: "Needs input", tone: "warn", icon: "person" };

export function good(label: string): Status {
  return { label, tone: "good", icon: "check" };
}

export function bad(label: string): Status {
  return { label, tone: "bad", icon: "close" };
}

export function doubtful(label: string): Status {
  return { label, tone: "warn", icon: "alert" };
}

export function quiet(label: string): Status {
  return { label, tone: "quiet", icon: "minus" };
}

export function statusOfOutcome(outcome: Outcome): Status {
  const label = capitalised(wordOf(Outcome, outcome));
  if (outcome === Outcome.OK) return good("OK");
  if (outcome === Outcome.PARTIAL) return doubtful(label);
  return outcome === Outcome.FAILED || outcome === Outcome.REJECTED ? bad(label) : quiet(label);
}

export function statusOfRun(run: proto.Run): Status {
  if (run.state === RunState.ENDED) return statusOfOutcome(run.outcome);
  if (run.state === RunState.PARKED) return doubtful("Parked");
  if (run.pendingApprovals + run.pendingQuestions > 0) return NEEDS_PERSON;
  return run.state === RunState.QUEUED ? QUEUED : RUNNING;
}

export function Badge({ status }: { status: Status }) {
  return (
    <span class={`badge ${status.tone}`}>
      <Icon name={status.icon} />
      {status.label}
    </span>
  );
}

/** A badge for where there is room only for its shape. */
export function Mark({ status }: { status: Status }) {
  return (
    <span class={`mark ${status.tone}`} role="img" aria-label={status.label} title={status.label}>
      <Icon name={status.icon} />
    </span>
  );
}
