"""Ways to connect the official Python MCP client."""

import contextlib

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from .tenter import BIN, CONFIG, ENV

# The revision that each of the client's modes must arrive at.
REVISIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


@contextlib.asynccontextmanager
async def over_http(tenter, mode, headers=None, **options):
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http,
        Client(streamable_http_client(f"{tenter.url}/mcp", http_client=http), mode=mode, **options) as client,
    ):
        assert client.protocol_version == REVISIONS[mode]
        yield client


@contextlib.asynccontextmanager
async def over_stdio(tenter, mode, flags=(), **options):
    # The client keeps its process to itself, so a shell writes the exit code to the log.
    command = ["-c", '"$@"; echo "exit code $?" >&2', "sh", BIN, "mcp", str(CONFIG), "--data", str(tenter.data), *flags]
    with tenter.log.open("w") as log:
        transport = stdio_client(StdioServerParameters(command="sh", args=command, env=ENV), log)
        async with Client(transport, mode=mode, **options) as client:
            assert client.protocol_version == REVISIONS[mode]
            yield client


def run_of(result):
    return result.meta["tenter/run"]["runId"]
