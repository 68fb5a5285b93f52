import type { Pause } from "../log/run-log";

/** A pause is drawn shorter if it is longer than this share of the working time, and then as wide as the other. */
const LONG_PAUSE = 0.5;
const SHORTENED_PAUSE = 0.12;

/** Maps times to places from 0 to 1. Long pauses are shortened, or an hour's wait for a person would hide all the work. */
export class TimeScale {
  readonly shortened: Pause[];
  readonly #start: number;
  readonly #pauseWidth: number;
  readonly #width: number;

  constructor(start: number, end: number, allPauses: readonly Pause[]) {
    const length = (pauses: readonly Pause[]) => pauses.reduce((sum, pause) => sum + pause.end - pause.start, 0);
    const pauses = allPauses
      .map((pause) => ({ start: Math.max(pause.start, start), end: Math.min(pause.end, end) }))
      .filter((pause) => pause.start < pause.end);
    const working = Math.max(end - start - length(pauses), 1);
    this.shortened = pauses.filter((pause) => pause.end - pause.start > working * LONG_PAUSE);
    this.#start = start;
    this.#pauseWidth = working * SHORTENED_PAUSE;
    this.#width = Math.max(end - start - length(this.shortened) + this.shortened.length * this.#pauseWidth, 1);
  }

  place(ms: number): number {
    let offset = ms - this.#start;
    for (const { start, end } of this.shortened) {
      const share = Math.min(Math.max((ms - start) / (end - start), 0), 1);
      offset -= share * (end - start - this.#pauseWidth);
    }
    return Math.min(Math.max(offset / this.#width, 0), 1);
  }

  /** How long after the start the time at `place` is. */
  elapsedAt(place: number): number {
    let elapsed = place * this.#width;
    for (const { start, end } of this.shortened) {
      const share = Math.min(Math.max((elapsed - (start - this.#start)) / this.#pauseWidth, 0), 1);
      elapsed += share * (end - start - this.#pauseWidth);
    }
    return elapsed;
  }
}
