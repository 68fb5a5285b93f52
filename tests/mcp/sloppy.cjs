// An MCP server over stdio that writes its messages by hand, and gets them wrong in ways that real ones do.
const tools = [
  { name: "not_a_number", inputSchema: { type: "object" } },
  { name: "broken", inputSchema: null, annotations: "none" },
  { name: "takes_a_list", inputSchema: { type: "array" } },
  { description: "It has no name." },
];
const results = {
  initialize: JSON.stringify({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "sloppy", version: "1" } }),
  "tools/list": JSON.stringify({ tools }),
  not_a_number: '{"content": [], "structuredContent": {"mean": NaN}}',
  broken: "{'content': []}",
};

console.log("Listening on standard input");
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) {
    console.log(`{"jsonrpc": "2.0", "id": ${id}, "result": ${results[params?.name ?? method]}}`);
  }
});
