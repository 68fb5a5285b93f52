import type { proto } from "tenter/web";

import { msOf } from "../../format";
import { bad, good, NEEDS_PERSON, QUEUED, RUNNING, type Status, statusOfOutcome } from "../../ui/status";
import type { Entry } from "./entry";

export type Activity = "model" | "tool" | "step" | "person" | "verifying";

/** A stretch of time in which a thread did, or waited for, one thing. */
export interface Span {
  activity: Activity;
  start: number;
  /** Unset while it lasts. */
  end?: number;
}

/** What a thread and all below it have used. */
export class Totals {
  threads = 1;
  modelCalls = 0;
  inputTokens = 0;
  outputTokens = 0;
  costMicroUsd = 0;

  get tokens(): number {
    return this.inputTokens + this.outputTokens;
  }

  add(call: Pick<proto.Usage, "inputTokens" | "outputTokens" | "costMicroUsd">): void {
    this.inputTokens += Number(call.inputTokens);
    this.outputTokens += Number(call.outputTokens);
    this.costMicroUsd += Number(call.costMicroUsd);
  }
}

/** One thread, as its run's log has it so far. */
export class ThreadLog {
  readonly id: string;
  readonly runId: string;
  readonly path: string;
  readonly depth: number;
  readonly children: ThreadLog[] = [];
  readonly entries: Entry[] = [];
  readonly spans: Span[] = [];
  /** By the entry that each belongs to. */
  readonly openSpans = new Map<Entry, Span>();
  /** What counts against its budget. That includes answers which a rerun took from its source. */
  readonly used = new Totals();
  spawnMs: number;
  startMs: number | undefined;
  endMs: number | undefined;
  result: proto.ThreadResult | undefined;
  /** Of a reviewer that has given its verdict. */
  approved: boolean | undefined;
  isStopping = false;
  liveChildren = 0;
  /** The tree hash of its files, and the last event that changed them. */
  files = "";
  lastChangeSeq = 0;
  /** The newest `change_settled` of its own change. */
  settled: proto.ChangeSettled | undefined;
  /** How many times SetPolicy was called on it. */
  policyChanges = 0;

  constructor(
    /** Its place in the order of spawning, from 0. */
    readonly number: number,
    readonly parent: ThreadLog | undefined,
    event: proto.Event,
    readonly spawned: proto.Spawned,
  ) {
    this.id = event.threadId;
    this.runId = event.runId;
    this.path = event.path;
    this.depth = parent ? parent.depth + 1 : 0;
    this.spawnMs = msOf(event.time);
  }

  /** The last part of its path, such as `writer#2`. */
  get name(): string {
    return this.path.slice(this.path.lastIndexOf("/") + 1);
  }

  get goal(): string {
    return this.spawned.assignment?.goal ?? "";
  }

  get isReviewer(): boolean {
    return this.name.startsWith("@");
  }

  /** Itself, and then each thread above it. */
  get lineage(): ThreadLog[] {
    return [this, ...(this.parent?.lineage ?? [])];
  }

  /** Those whose budgets it spends from. The host pays for a review. */
  get payers(): ThreadLog[] {
    return [this, ...((this.isReviewer ? undefined : this.parent)?.payers ?? [])];
  }

  get status(): Status {
    // A reviewer that refuses the work has still ended OK, which would read as its approval.
    if (this.approved !== undefined) return this.approved ? good("Approved") : bad("Not approved");
    if (this.result) return statusOfOutcome(this.result.outcome);
    if (this.isStopping) return { ...RUNNING, label: "Stopping" };
    if (this.startMs === undefined) return QUEUED;
    const activities = new Set([...this.openSpans.values()].map(({ activity }) => activity));
    if (activities.has("person")) return NEEDS_PERSON;
    if (activities.has("verifying")) return { label: "Verifying", tone: "busy", icon: "shield" };
    return this.liveChildren > 0 && !activities.has("model") ? { ...QUEUED, label: "Waiting" } : RUNNING;
  }

  /** Makes all its times later. */
  move(byMs: number): void {
    this.spawnMs += byMs;
    this.startMs &&= this.startMs + byMs;
    this.endMs &&= this.endMs + byMs;
    for (const span of this.spans) {
      span.start += byMs;
      span.end &&= span.end + byMs;
    }
  }

  elapsedMs(now: number): number {
    return this.startMs === undefined ? 0 : (this.endMs ?? now) - this.startMs;
  }

  /** Whether it had been spawned, and had not ended, once the event `seq` was written. */
  wasLiveAt(seq: number): boolean {
    const ended = this.entries.findLast(({ first }) => first.kind.case === "ended");
    return (this.entries[0]?.seq ?? 0) <= seq && (!ended || ended.seq > seq);
  }
}
