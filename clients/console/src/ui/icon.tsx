/** Strokes on a grid of 16 by 16. */
const PATHS = {
  runs: "M2.5 3.5h8M5.5 8h8M7.5 12.5h4",
  inbox: "M2 9l1.8-5.5h8.4L14 9v4H2zM2 9h3.5l1 1.8h3l1-1.8H14",
  chat: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  usage: "M3.5 13V8.5M8 13V3M12.5 13V6.5",
  agents: "M6 2h4v3.5H6zM2 10.5h4V14H2zM10 10.5h4V14h-4zM8 5.5V8M4 10.5V8h8v2.5",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3.5 8.5l3 3 6-7",
  chevron: "M6 4l4 4-4 4",
  down: "M8 3v10M4 9l4 4 4-4",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.5 10.5l3 3",
  fork: "M4.5 2v8.5a1.7 1.7 0 100 3.4 1.7 1.7 0 000-3.4c0-3 7-1.5 7-4.6a1.7 1.7 0 100-3.4 1.7 1.7 0 000 3.4",
  child: "M3.5 3v4a2 2 0 002 2H13M10 6l3 3-3 3",
  rerun: "M13 8a5 5 0 11-1.7-3.75M13 2.5v3h-3",
  compare: "M2.5 3h4.5v10H2.5zM9 3h4.5v10H9z",
  stop: "M3.5 3.5h9v9h-9z",
  trash: "M3 4.5h10M6.5 4.5v-2h3v2M4.5 4.5l.5 9h6l.5-9",
  edit: "M3 13l.6-3L11 2.6 13.4 5 6 12.4z",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  file: "M4 2h5l3 3v9H4zM9 2v3h3",
  model: "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6z",
  tool: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  person: "M8 2.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5zM3 13.5c.5-4.6 9.5-4.6 10 0",
  shield: "M8 2l5 1.8v4c0 3-2.2 5-5 6.2-2.8-1.2-5-3.2-5-6.2v-4z",
  alert: "M8 2.5l6 11H2zM8 7v2.5M8 11.5v.1",
  clock: "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM8 5v3l2 1.5",
  ring: "M8 3a5 5 0 015 5 5 5 0 01-5 5 5 5 0 01-5-5",
  minus: "M4 8h8",
  dot: "M8 7a1 1 0 100 2 1 1 0 000-2z",
  light:
    "M8 5.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5zM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  dark: "M13.5 9.5a5.7 5.7 0 11-7-7 5.5 5.5 0 007 7z",
  system: "M2 3h12v8H2zM6 13.5h4",
};

export type IconName = keyof typeof PATHS;

/** It is decoration, so whatever holds it must have words too. */
export function Icon({ name }: { name: IconName }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
