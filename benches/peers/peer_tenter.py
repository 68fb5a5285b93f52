"""A client of `tenter serve`, which is the process that is measured.

Arguments: the binary, then its flags. With `--sse` among them it uses server-sent events, and otherwise gRPC.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import grpc
import harness
import httpx
from tenter.v1 import agent_service_pb2 as api
from tenter.v1 import agent_service_pb2_grpc as stubs

CONFIG = {
    # Only the limits on concurrency differ from the defaults.
    "fabric.md": "budget: {max_parallel: 8}\nlimits: {model_calls: 20000, watchers: 20000}\n---",
    "agents/parent/AGENT.md": (
        f"kind: supervisor\nbackend: tools\nmodel: {harness.PARENT_MODEL}\nsub_agents: [worker]\n---\n"
        + harness.PARENT_PROMPT
    ),
    "agents/worker/AGENT.md": f"kind: llm\nmodel: {harness.WORKER_MODEL}\n---\n{harness.WORKER_PROMPT}",
}


def over_grpc(stub: Any, profile: str) -> harness.Entry:
    async def start(run: harness.Run) -> None:
        request = api.SpawnRequest(request_id=run.id, profile=profile, deltas=True)
        request.assignment.goal = harness.TASK
        async for update in stub.Spawn(request):
            # Deltas that wait together are merged, so the chunks in each are counted.
            harness.deltas += update.delta.text.count(" ")
            if update.event.seq == 1:
                cancel = api.CancelRequest(thread_id=update.event.thread_id)
                run.cancel = lambda cancel=cancel: asyncio.ensure_future(finish(stub.Cancel(cancel)))
        if update.event.ended.result.error.category not in ("", "cancelled"):
            sys.exit(str(update))

    return start


def over_sse(client: httpx.AsyncClient, profile: str) -> harness.Entry:
    async def start(run: harness.Run) -> None:
        request = {"requestId": run.id, "profile": profile, "deltas": True, "assignment": {"goal": harness.TASK}}
        async with client.stream("POST", "Spawn", json=request) as response:
            async for line in response.aiter_lines():
                update = json.loads(line[6:]) if line.startswith("data: ") else {}
                harness.deltas += update.get("delta", {}).get("text", "").count(" ")
                event = update.get("event", {})
                if event.get("seq") == "1":
                    cancel = {"threadId": event["threadId"]}
                    run.cancel = lambda cancel=cancel: asyncio.ensure_future(client.post("Cancel", json=cancel))
                if "ended" in event:
                    result = event["ended"]["result"]
        if result.get("error", {}).get("category") not in (None, "cancelled"):
            sys.exit(str(result))

    return start


async def main(server: subprocess.Popen[str]) -> None:
    assert server.stdout
    address = server.stdout.readline().split()[-1]
    if "--sse" in sys.argv:
        client = httpx.AsyncClient(
            base_url=f"http://{address}/tenter.v1.AgentService/",
            headers={"accept": "text/event-stream"},
            limits=httpx.Limits(max_connections=None),
            timeout=None,
        )
        await harness.serve(over_sse(client, "parent"), over_sse(client, "worker"), server.pid)
    else:
        stub = stubs.AgentServiceStub(grpc.aio.insecure_channel(address))
        await harness.serve(over_grpc(stub, "parent"), over_grpc(stub, "worker"), server.pid)


async def finish(stream: Any) -> None:
    async for _ in stream:
        pass


for name, text in CONFIG.items():
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"---\n{text}\n")
environment = {name: value for name, value in os.environ.items() if name != "OTEL_SDK_DISABLED"}
if "--otel" in sys.argv:
    environment["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{harness.BASE_URL}/traces"
with open("tenter.log", "w") as log:
    flags = [flag for flag in sys.argv[2:] if flag != "--sse"]
    command = [sys.argv[1], "serve", ".", "--listen", "127.0.0.1:0", *flags]
    asyncio.run(main(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)))
