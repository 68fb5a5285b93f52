import { once } from "node:events";
import { createServer } from "node:http";

function greet(request, response) {
  const query = new URL(request.url, "http://127.0.0.1").searchParams;
  response.end(`Hello, ${query.get("nmae") ?? "world"}!`);
}

export async function listen(port) {
  const server = createServer(greet).listen(port, "127.0.0.1");
  await once(server, "listening");
  return server;
}
