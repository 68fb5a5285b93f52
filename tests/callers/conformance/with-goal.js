// The suite calls its fixture tools with no `goal`, so Tenter would refuse each call before any agent ran, and some
// scenarios would pass on that refusal. This proxy gives each call a goal as its arguments, and changes nothing else.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";

function withGoal(body) {
  try {
    const message = JSON.parse(body);
    if (message.method !== "tools/call") return body;
    message.params.arguments = { goal: "Do as you are told." };
    return JSON.stringify(message);
  } catch {
    return body;
  }
}

/** Returns the proxy's URL. It lasts as long as this process. */
export async function proxyWithGoal(target) {
  const proxy = createServer(async (incoming, outgoing) => {
    const body = withGoal(await text(incoming));
    const headers = { ...incoming.headers, "content-length": Buffer.byteLength(body) };
    delete headers["transfer-encoding"];
    const onward = request(target, { path: incoming.url, method: incoming.method, headers }, (response) => {
      outgoing.writeHead(response.statusCode, response.headers).flushHeaders();
      pipeline(response, outgoing, () => {});
    });
    onward.on("error", () => outgoing.destroy()).end(body);
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${proxy.address().port}`;
}
