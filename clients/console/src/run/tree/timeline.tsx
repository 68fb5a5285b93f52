// The bars of the timeline. Each row is one small picture, however many calls it has.
import { duration } from "../../format";
import type { Activity, Span, ThreadLog } from "../log/thread-log";
import type { TimeScale } from "./time-scale";

const WIDTH = 1000;
const NARROWEST_BAR = 7;
/** In the order of drawing, so the later lie on top. */
const ACTIVITIES: Activity[] = ["verifying", "step", "model", "tool", "person"];
const KEYS = {
  model: "Model",
  tool: "Tool or step",
  verifying: "Verifying",
  person: "Person",
  waiting: "Waiting",
  queued: "Queued",
};

type Stretch = Pick<Span, "start" | "end">;

/** One path for all the stretches, which are in order. Those that touch on the screen are joined. */
function outline(stretches: Stretch[], scale: TimeScale, now: number, top: number, height: number): string {
  const bars: { left: number; right: number }[] = [];
  for (const { start, end = now } of stretches) {
    const from = scale.place(start) * WIDTH;
    const to = scale.place(end) * WIDTH;
    if (to === 0 || from === WIDTH) continue;
    const left = Math.min(from, WIDTH - NARROWEST_BAR);
    const right = Math.max(to, left + NARROWEST_BAR);
    const last = bars.at(-1);
    if (last && left <= last.right) last.right = Math.max(last.right, right);
    else bars.push({ left, right });
  }
  return bars
    .map(({ left, right }) => `M${left.toFixed(1)} ${top}H${right.toFixed(1)}v${height}H${left.toFixed(1)}z`)
    .join("");
}

interface BarsProps {
  thread: ThreadLog;
  scale: TimeScale;
  now: number;
  restarts: number[];
}

export function Bars({ thread, scale, now, restarts }: BarsProps) {
  const { spawnMs, startMs, endMs, spans } = thread;
  const place = (ms: number) => scale.place(ms) * WIDTH;
  const draw = (stretches: Stretch[], top: number, height: number) => outline(stretches, scale, now, top, height);
  return (
    <svg class="bars" viewBox={`0 0 ${WIDTH} 30`} preserveAspectRatio="none" aria-hidden="true">
      <path class="bar-pause" d={draw(scale.shortened, 0, 30)} />
      <path class="bar-queued" d={`M${place(spawnMs)} 15H${place(startMs ?? endMs ?? now)}`} />
      {startMs !== undefined && <path class="bar-waiting" d={draw([{ start: startMs, end: endMs }], 13.5, 3)} />}
      {ACTIVITIES.map((activity) => {
        const own = spans.filter((span) => span.activity === activity);
        return own.length > 0 && <path key={activity} class={`bar-${activity}`} d={draw(own, 9, 12)} />;
      })}
      <path
        class="bar-restart"
        d={draw(
          restarts.map((ms) => ({ start: ms, end: ms })),
          0,
          30,
        )}
      />
    </svg>
  );
}

export function Axis({ scale }: { scale: TimeScale }) {
  return (
    <div class="axis" aria-hidden="true">
      <span>0</span>
      <span>{duration(scale.elapsedAt(0.5))}</span>
      <span>{duration(scale.elapsedAt(1))}</span>
    </div>
  );
}

export function Legend({ scale, restarts }: { scale: TimeScale; restarts: number[] }) {
  const keys = Object.entries(KEYS);
  if (scale.shortened.length > 0) keys.push(["pause", "Idle, drawn shorter"]);
  if (restarts.length > 0) keys.push(["restart", "Restart"]);
  return (
    <ul class="legend" aria-label="The timeline's colours">
      {keys.map(([name, words]) => (
        <li key={name}>
          <span class={`key key-${name}`} />
          {words}
        </li>
      ))}
    </ul>
  );
}
