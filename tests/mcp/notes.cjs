// An MCP server over stdio whose tools are named on its command line, and which stays up when its input closes.
// It writes its process id to one file, and each finished call's name to another.
// A call takes `wait_ms`, if that is given.
const fs = require("node:fs");
const [file, ...names] = process.argv.slice(2);
const answer = (id, result) => console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));

fs.writeFileSync(`${file}.pid`, `${process.pid}`);
setTimeout(() => process.exit(), 300_000);
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (method === "initialize") {
    const serverInfo = { name: "notes", version: "1" };
    answer(id, { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo });
  } else if (method === "tools/list") {
    answer(id, { tools: names.map((name) => ({ name, description: name, inputSchema: { type: "object" } })) });
  } else if (method === "tools/call") {
    setTimeout(() => {
      fs.appendFileSync(file, `${params.name}\n`);
      answer(id, { content: [{ type: "text", text: `did ${params.name}` }] });
    }, params.arguments.wait_ms ?? 0);
  }
});
