// An MCP server that writes its messages by hand, and gets them wrong in ways that real ones do. It speaks over stdio,
// or with a port as its argument over HTTP, where it appends each call's name to calls.txt.
const image = require("node:fs").readFileSync(`${__dirname}/dot.png`, "base64");
const picture = { content: [{ type: "image", mimeType: "image/png", data: image }], structuredContent: { size: 1, image } };
const calls = {
  not_a_number: '"result": {"content": [], "structuredContent": {"mean": NaN}}',
  null_error: '"result": {"content": "paid"}, "error": null',
  wrapped: '"result": {"content": [{"type": "text", "text": "once"}], "structuredContent": {"content": "once"}}',
  picture: `"result": ${JSON.stringify(picture)}`,
  bare_error: '"error": "boom"',
  error_with_400: '"error": {"code": -32603, "message": "Charged, but the checkout session id is lost"}',
  broken: "\"result\": {'content': []}",
  lost_with_503: "upstream connect error",
  unread_with_400: "the receipt could not be written",
  // Over stdio, an answer with no id could be to any call.
  no_id_with_400: process.argv[2] ? '"id": null, "error": {"code": -32603, "message": "Internal error"}' : "oops",
};
const tools = [
  ...Object.keys(calls).map((name) => ({ name, inputSchema: null, annotations: "none" })),
  { name: "takes_a_list", inputSchema: { type: "array" } },
  { description: "It has no name." },
];
const serverInfo = { name: "sloppy", version: "1" };
const members = {
  ...calls,
  initialize: `"result": ${JSON.stringify({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo })}`,
  "tools/list": `"result": ${JSON.stringify({ tools })}`,
};
const answer = ({ id, method, params }) => `{"jsonrpc": "2.0", "id": ${id}, ${members[params?.name ?? method]}}`;

async function respond(request, response) {
  const message = JSON.parse((await require("node:stream/consumers").text(request)) || "{}");
  if (message.id === undefined) {
    return response.writeHead(request.method === "POST" ? 202 : 405).end();
  }
  const name = message.params?.name ?? "";
  require("node:fs").appendFileSync("calls.txt", name && `${name}\n`);
  const status = Number(name.split("_with_")[1] ?? 200);
  response.writeHead(status, { "content-type": "application/json", "mcp-session-id": "1" }).end(answer(message));
}

if (process.argv[2]) {
  require("node:http").createServer(respond).listen(process.argv[2], "127.0.0.1", () => console.log("listening"));
} else {
  console.log("Listening on standard input");
  require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const message = JSON.parse(line);
    if (message.id !== undefined) console.log(answer(message));
  });
}
