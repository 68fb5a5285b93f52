// The ways in which a page can send a request elsewhere. Each resolves, once it is sent, to what the page could read.
import { listen, urlOf } from "./event-source.js";

type Attempt = (server: string, runId: string) => Promise<string>;

const SPAWN = JSON.stringify({ assignment: { goal: "Go." } });
const EVENTS = { accept: "text/event-stream" };
const JSON_TYPE = { "content-type": "application/json" };

const spawnUrl = (server: string) => `${server}/tenter.v1.AgentService/Spawn`;
const watchUrl = (server: string, threadId: string) => urlOf(server, "Watch", { threadId });

export const attempts = {
  "a fetch that spawns": (server) => post(spawnUrl(server), { headers: { ...JSON_TYPE, ...EVENTS }, body: SPAWN }),
  "a fetch that lists": (server) =>
    post(`${server}/tenter.v1.AgentService/ListRuns`, { headers: JSON_TYPE, body: "{}" }),
  "a fetch that watches": (server, runId) => textOf(fetch(watchUrl(server, runId), { headers: EVENTS })),
  "a fetch of plain text": (server) => post(spawnUrl(server), { headers: EVENTS, body: SPAWN }),
  "a no-cors fetch that spawns": (server) =>
    post(spawnUrl(server), { mode: "no-cors", headers: { ...JSON_TYPE, ...EVENTS }, body: SPAWN }),
  "a no-cors fetch with no type or referrer": (server) =>
    post(spawnUrl(server), {
      mode: "no-cors",
      headers: EVENTS,
      body: new Blob([SPAWN]),
      referrerPolicy: "no-referrer",
    }),
  "a no-cors fetch that watches": (server, runId) =>
    textOf(fetch(watchUrl(server, runId), { mode: "no-cors", headers: EVENTS })),
  "a form": (server) => submit(spawnUrl(server)),
  "a beacon": (server) => beacon(spawnUrl(server), SPAWN),
  "a beacon of JSON": (server) => beacon(spawnUrl(server), new Blob([SPAWN], { type: "application/json" })),
  "an EventSource": async (server, threadId) => {
    const { messages, end } = listen(server, "Watch", { threadId });
    await end;
    return JSON.stringify(messages);
  },
  "an image": (server, runId) => embed("img", watchUrl(server, runId)),
  "a script": (server, runId) => embed("script", watchUrl(server, runId)),
  "a frame": (server, runId) => embed("iframe", watchUrl(server, runId)),
} satisfies Record<string, Attempt>;

function post(url: string, options: RequestInit): Promise<string> {
  return textOf(fetch(url, { method: "POST", ...options }));
}

function textOf(response: Promise<Response>): Promise<string> {
  return response.then((response) => response.text()).catch(() => "");
}

function beacon(url: string, body: BodyInit): Promise<string> {
  navigator.sendBeacon(url, body);
  return Promise.resolve("");
}

/** As plain text, a form's one field is sent as `name=value`, which here makes JSON. */
function submit(action: string): Promise<string> {
  const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { name: "answer" }));
  const form = Object.assign(document.createElement("form"), {
    action,
    method: "POST",
    enctype: "text/plain",
    target: frame.name,
  });
  form.append(Object.assign(document.createElement("input"), { name: '{"assignment": {"goal": "Go', value: '."}}' }));
  document.body.appendChild(form).submit();
  return Promise.resolve("");
}

function embed(tag: "img" | "script" | "iframe", src: string): Promise<string> {
  const element = Object.assign(document.createElement(tag), { src });
  return new Promise((resolve) => {
    const read = () =>
      resolve(element instanceof HTMLIFrameElement ? (element.contentDocument?.body.textContent ?? "") : "");
    element.addEventListener("load", read);
    element.addEventListener("error", read);
    document.body.append(element);
  });
}
