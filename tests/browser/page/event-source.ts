/** A message in proto JSON, as far as the tests look. */
interface Data {
  event?: { seq: string };
  delta?: { text: string };
  heartbeat?: object;
  run?: { runId: string; state: string };
}

export interface Listener {
  messages: (Data & { id: string })[];
  connections: number;
  /** The data of the `end` event, or undefined if the browser gave up without one. */
  end: Promise<object | undefined>;
}

export function urlOf(server: string, method: string, request: object): string {
  return `${server}/tenter.v1.AgentService/${method}?message=${encodeURIComponent(JSON.stringify(request))}`;
}

/** Leaves all reconnecting to the browser. */
export function listen(server: string, method: string, request: object): Listener {
  const source = new EventSource(urlOf(server, method, request));
  const end = new Promise<object | undefined>((resolve) => {
    source.addEventListener("end", ({ data }: MessageEvent<string>) => {
      source.close();
      resolve(JSON.parse(data) as object);
    });
    source.onerror = () => source.readyState === EventSource.CLOSED && resolve(undefined);
  });
  const listener: Listener = { messages: [], connections: 0, end };
  source.onopen = () => listener.connections++;
  source.onmessage = ({ data, lastEventId }: MessageEvent<string>) =>
    listener.messages.push({ ...(JSON.parse(data) as Data), id: lastEventId });
  return listener;
}
