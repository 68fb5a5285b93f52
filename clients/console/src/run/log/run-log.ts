import { ChangeState, type proto } from "tenter/web";

import { msOf } from "../../format";
import { Observable } from "../../store";
import { Entry } from "./entry";
import { LiveText } from "./live-text";
import { type Activity, ThreadLog, Totals } from "./thread-log";

/** These only wait for children, which have rows of their own in the timeline. */
const WAITING_TOOLS = new Set(["delegate", "wait", "handoff"]);
/** A shorter time in which nothing works is not worth noting. */
const SHORTEST_PAUSE_MS = 1000;

/** A time in which no model, tool or check of the run was at work. */
export interface Pause {
  start: number;
  end: number;
}

/** A run's threads and their transcripts, built up from its events. Each event takes constant time. */
export class RunLog extends Observable {
  /** In the order of spawning, the root first. */
  readonly threads: ThreadLog[] = [];
  readonly pauses: Pause[] = [];
  /** The calls that wait for a person. */
  readonly waiting = new Set<Entry>();
  /** When it went on after a restart. */
  restarts: number[] = [];
  /** The part of the root's totals that a rerun took from its source, and did not pay for. */
  readonly reused = new Totals();
  /** The host pays for reviews, so they are not in the root's totals. */
  reviewCostMicroUsd = 0;
  lastSeq = 0;
  lastMs = 0;
  /** How many model calls, tools and checks are at work. */
  working = 0;
  readonly #threadsById = new Map<string, ThreadLog>();
  /** The entry of each event, by its `seq`. */
  readonly #entries: (Entry | undefined)[] = [];
  /** By the id of the approval or the question. */
  readonly #unsettled = new Map<string, Entry>();
  /** A fork of a fork has several. */
  readonly #forks: { lastCopy: number; byMs: number }[] = [];
  readonly #liveTexts = new Map<Entry, LiveText>();

  constructor(readonly id: string) {
    super();
  }

  get root(): ThreadLog | undefined {
    return this.threads[0];
  }

  get hasEnded(): boolean {
    return this.root?.result !== undefined;
  }

  thread(id: string): ThreadLog | undefined {
    return this.#threadsById.get(id);
  }

  entryAt(seq: number | bigint): Entry | undefined {
    return this.#entries[Number(seq)];
  }

  /** The entries of all threads for which `isWanted` holds, in the order of the log. */
  entriesWhere(isWanted: (entry: Entry) => unknown): Entry[] {
    return this.threads.flatMap(({ entries }) => entries.filter(isWanted)).sort((one, other) => one.seq - other.seq);
  }

  /** An event's time on the timeline. */
  timeOf({ seq, time }: proto.Event): number {
    return this.#forks.reduce((ms, { lastCopy, byMs }) => (seq <= lastCopy ? ms + byMs : ms), msOf(time));
  }

  elapsedOf({ first, last }: Entry): number {
    return this.timeOf(last) - this.timeOf(first);
  }

  isWaiting(entry: Entry): boolean {
    return this.waiting.has(entry);
  }

  addDelta(delta: proto.Delta): void {
    this.#addLive(delta.call, (live) => live.addDelta(delta));
  }

  addOutput(output: proto.CommandOutput): void {
    this.#addLive(output.call, (live) => live.addOutput(output));
  }

  add(event: proto.Event): void {
    if (event.seq <= this.lastSeq) return;
    if (event.kind.case === "forked") this.#moveCopies(msOf(event.time) - msOf(event.kind.value.sourceTime));
    const ms = msOf(event.time);
    if (this.lastSeq > 0 && this.working === 0 && ms - this.lastMs >= SHORTEST_PAUSE_MS) {
      this.pauses.push({ start: this.lastMs, end: ms });
    }
    if (event.kind.case === "resumed") this.restarts.push(ms);
    this.lastSeq = Number(event.seq);
    this.lastMs = Math.max(ms, this.lastMs);
    if (event.kind.case === "spawned") this.#addThread(event, event.kind.value);
    const thread = this.#threadsById.get(event.threadId);
    // A checkpoint matters only to a replay.
    if (!thread || event.kind.case === "checkpoint") return;
    const entry = this.#place(event, thread);
    this.#apply(event, thread, entry);
    this.#track(thread, entry, ms);
  }

  #addLive(call: bigint, add: (live: LiveText) => void): void {
    const entry = this.entryAt(call);
    if (!entry || entry.get("llmResult") || entry.get("toolResult")) return;
    const live = this.#liveTexts.get(entry) ?? new LiveText();
    this.#liveTexts.set(entry, live);
    add(live);
    entry.live = live.text;
    entry.version++;
  }

  #addThread(event: proto.Event, spawned: proto.Spawned): void {
    const parent = this.#threadsById.get(spawned.parentThreadId);
    const thread = new ThreadLog(this.threads.length, parent, event, spawned);
    this.threads.push(thread);
    this.#threadsById.set(thread.id, thread);
    for (const payer of thread.payers.slice(1)) payer.used.threads++;
    if (!parent) return;
    parent.children.push(thread);
    parent.liveChildren++;
    // So that the parent's transcript shows where it delegated.
    parent.entries.push(new Entry(event));
  }

  /** Adds the event to the entry that it belongs to, or else begins one. */
  #place(event: proto.Event, thread: ThreadLog): Entry {
    const earlier = this.#earlierEntry(event, thread);
    const entry = earlier ?? new Entry(event);
    if (earlier) earlier.events.push(event);
    else thread.entries.push(entry);
    entry.version++;
    this.#entries[this.lastSeq] = entry;
    return entry;
  }

  #earlierEntry({ kind }: proto.Event, thread: ThreadLog): Entry | undefined {
    switch (kind.case) {
      case "started":
      case "filesOpened":
        return thread.entries[0];
      case "llmResult":
      case "toolDispatched":
      case "toolResult":
      case "approvalRequested":
      case "questionAsked":
        return this.entryAt(kind.value.call);
      case "approvalSettled":
        return this.#unsettled.get(kind.value.approvalId);
      case "questionSettled":
        return this.#unsettled.get(kind.value.questionId);
      case "steerSettled":
        return this.entryAt(kind.value.steer);
      case "stepEnded":
        return this.entryAt(kind.value.step);
      default:
        return undefined;
    }
  }

  #apply({ kind, time }: proto.Event, thread: ThreadLog, entry: Entry): void {
    switch (kind.case) {
      case "started":
        thread.startMs = msOf(time);
        break;
      case "llmCall":
        if (!kind.value.repeat) for (const payer of thread.payers) payer.used.modelCalls++;
        break;
      case "llmResult":
        this.#charge(thread, kind.value);
        break;
      case "toolResult":
        this.#noteFiles(thread, entry, kind.value.tree);
        break;
      case "approvalRequested":
        this.#unsettled.set(kind.value.approvalId, entry);
        break;
      case "questionAsked":
        this.#unsettled.set(kind.value.questionId, entry);
        break;
      case "filesOpened":
        thread.files = kind.value.tree;
        if (kind.value.fromRunId) thread.lastChangeSeq = this.lastSeq;
        break;
      case "verifying":
        this.#noteFiles(thread, entry, kind.value.change?.tree ?? "");
        break;
      case "verified": {
        const reviewer = this.thread(kind.value.review?.threadId ?? "");
        if (reviewer) reviewer.approved = kind.value.review?.approved;
        for (const open of [...thread.openSpans.keys()])
          if (open.get("verifying")) this.#endSpan(thread, open, msOf(time));
        break;
      }
      case "changeSettled": {
        const author = this.thread(kind.value.threadId);
        if (author) author.settled = kind.value;
        if (author !== thread && kind.value.state === ChangeState.MERGED)
          this.#noteFiles(thread, entry, kind.value.tree);
        break;
      }
      case "policySet":
        thread.policyChanges++;
        break;
      case "stopping":
        thread.isStopping = true;
        break;
      case "ended":
        thread.result = kind.value.result;
        thread.endMs = msOf(time);
        if (thread.parent) thread.parent.liveChildren--;
        for (const open of [...thread.openSpans.keys()]) this.#endSpan(thread, open, thread.endMs);
        break;
      default:
    }
  }

  #charge(thread: ThreadLog, result: proto.LlmResult): void {
    const { payers } = thread;
    for (const { used } of payers) used.add(result.reusedUsage ?? result);
    const isOfRoot = payers.at(-1) === this.root;
    if (result.reusedUsage && isOfRoot) this.reused.add(result.reusedUsage);
    if (!result.reusedUsage && !isOfRoot) this.reviewCostMicroUsd += Number(result.costMicroUsd);
  }

  #noteFiles(thread: ThreadLog, entry: Entry, tree: string): void {
    if (!tree || tree === thread.files) return;
    thread.files = tree;
    thread.lastChangeSeq = this.lastSeq;
    entry.changedFiles = true;
  }

  /** Each event of an entry ends what that was doing, and may begin something else. */
  #track(thread: ThreadLog, entry: Entry, ms: number): void {
    this.#endSpan(thread, entry, ms);
    this.#liveTexts.delete(entry);
    entry.live = "";
    // A fork's copies of its source's approvals and questions wait for nobody.
    const isCopy = this.lastSeq <= (this.root?.spawned.sourceSeq ?? 0);
    if (entry.waitsFor && !isCopy) this.waiting.add(entry);
    else this.waiting.delete(entry);
    const activity = activityOf(entry);
    if (!activity) return;
    const span = { activity, start: ms };
    thread.spans.push(span);
    thread.openSpans.set(entry, span);
    if (isWork(activity)) this.working++;
  }

  #endSpan(thread: ThreadLog, entry: Entry, ms: number): void {
    const span = thread.openSpans.get(entry);
    if (!span) return;
    span.end = ms;
    thread.openSpans.delete(entry);
    if (isWork(span.activity)) this.working--;
  }

  /** A fork's copies have their source's times. They are moved up to the fork, since the time between is no part of it. */
  #moveCopies(byMs: number): void {
    this.#forks.push({ lastCopy: this.lastSeq, byMs });
    this.lastMs += byMs;
    this.restarts = this.restarts.map((ms) => ms + byMs);
    for (const pause of this.pauses) Object.assign(pause, { start: pause.start + byMs, end: pause.end + byMs });
    for (const thread of this.threads) thread.move(byMs);
  }
}

function isWork(activity: Activity): boolean {
  return activity !== "person" && activity !== "verifying";
}

/** What an entry is doing after its newest event. */
function activityOf(entry: Entry): Activity | undefined {
  switch (entry.last.kind.case) {
    case "llmCall":
      return "model";
    case "toolDispatched":
      return WAITING_TOOLS.has(entry.get("toolCall")?.name ?? "") ? undefined : "tool";
    case "stepStarted":
      return "step";
    case "approvalRequested":
    case "questionAsked":
      return "person";
    case "verifying":
      return "verifying";
    default:
      return undefined;
  }
}
