"""An MCP server on the official Python SDK, with the tools of official.mjs. Usage: official.py MODE LOG_FILE [PORT]

`stdio` and `http` speak both the handshake revisions and 2026-07-28, as the SDK does by default.
`stdio-legacy` speaks only the former. The SDK has no setting for that over HTTP, nor for 2026-07-28 alone.
"""

import base64
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import MCPError
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.types import INVALID_PARAMS, BlobResourceContents, CallToolResult, EmbeddedResource, TextContent

HERE = Path(__file__).parent
# The SDK derives no such schemas from a signature, so these replace the ones that it lists.
SCHEMAS = {
    "bare": {"type": "object"},
    "either": {
        "type": "object",
        "oneOf": [
            {"type": "object", "properties": {"id": {"type": "number"}}, "required": ["id"]},
            {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
        ],
    },
    "loose": {"type": "object", "properties": {"values": {"type": "array"}}},
}

if len(sys.argv) not in (3, 4) or sys.argv[1] not in ("stdio", "stdio-legacy", "http"):
    sys.exit(__doc__)
mode, log_file = sys.argv[1:3]


class Official(MCPServer):
    async def list_tools(self):
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema = SCHEMAS.get(tool.name, tool.input_schema)
        return tools

    async def call_tool(self, name, arguments, context=None):
        with open(log_file, "a") as log:
            log.write(f"{name}\n")
        return await super().call_tool(name, arguments, context)


server = Official("official-python", version="1", log_level="WARNING")


@server.tool()
def add(a: float, b: float) -> str:
    """Adds two numbers."""
    return str(a + b).removesuffix(".0")


@server.tool()
def weather() -> CallToolResult:
    """Tells the weather."""
    return CallToolResult(content=[TextContent(text="Mild.")], structured_content={"celsius": 14})


@server.tool()
def picture():
    """Draws a dot."""
    return ["A dot.", Image(HERE / "dot.png")]


@server.tool()
def report():
    """Writes a report."""
    blob = base64.b64encode((HERE / "report.pdf").read_bytes()).decode()
    return EmbeddedResource(
        resource=BlobResourceContents(uri="depot://report.pdf", mime_type="application/pdf", blob=blob)
    )


@server.tool()
def refuse():
    """Looks for a depot that is not there."""
    raise MCPError(INVALID_PARAMS, "No such depot", {"known": ["north"]})


# Over stdio, half an emoji crashes the SDK. Over HTTP, 2026-07-28 carries it, and a session gets an empty stream.
if mode == "http":

    @server.tool()
    def half_emoji():
        """Cuts its text inside an emoji."""
        return "Cut \ud83d"


@server.tool()
def tags(names: list[str]) -> str:
    """Joins names."""
    return "+".join(names)


@server.tool()
async def hang():
    """Never answers."""
    await anyio.sleep_forever()


for awkward in ("long_".ljust(90, "x"), *SCHEMAS):
    server.add_tool(lambda: "ok", name=awkward, description="Answers ok.")


async def serve_handshake_only():
    # The SDK's loop for this takes the low-level server, which MCPServer does not publish.
    async with stdio_server() as (read, write):
        await serve_loop(server._lowlevel_server, read, write, lifespan_state=None)


if mode == "stdio":
    server.run()
elif mode == "stdio-legacy":
    anyio.run(serve_handshake_only)
else:
    # Binding here, and not in the SDK, tells which port the system chose.
    listener = socket.create_server(("127.0.0.1", int(sys.argv[3]) if sys.argv[3:] else 0))
    print(f"port {listener.getsockname()[1]}", flush=True)
    # Without a limit, a call to `hang` would hold up the exit after SIGTERM.
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning", timeout_graceful_shutdown=0)
    uvicorn.Server(config).run([listener])
