"""A real Tenter process, and what its own API and its log say of its runs."""

import contextlib
import json
import os
import re
import subprocess
import time
import uuid
from pathlib import Path

import anyio
import httpx

BIN = os.environ["TENTER_BIN"]
CONFIG = Path(__file__).parents[2] / "config"
LISTEN = ["--listen", "127.0.0.1:0"]
# The developer's own settings are left out, and spans are printed soon after they end.
ENV = {"PATH": os.environ["PATH"], "TENTER_OTEL": "true", "OTEL_BSP_SCHEDULE_DELAY": "20"}
HTTP = httpx.Client(timeout=None, trust_env=False)
SENTENCE = "Le café coûte 3 € ☕ today."
VERDICT = {"summary": "Checkout was slow.", "serious": True}


def unique():
    return uuid.uuid4().hex


def new_trace():
    """A `traceparent`, and the trace id and span id in it."""
    ids = unique(), unique()[:16]
    return "00-{}-{}-01".format(*ids), ids


async def until(find):
    while not (found := find()):
        await anyio.sleep(0.02)
    return found


class Tenter:
    def __init__(self, folder):
        self.data = folder / "data"
        self.log = folder / "log"

    @property
    def url(self):
        found = re.search(r"listening on (\S+)\n", self.log.read_text())
        return found and f"http://{found[1]}"

    def _post(self, method, request, **headers):
        response = HTTP.post(f"{self.url}/tenter.v1.AgentService/{method}", json=request, headers=headers)
        assert response.status_code == 200, response.text
        return response

    def call(self, method, **request):
        return self._post(method, request).json()

    def stream(self, method, **request):
        events = self._post(method, request, accept="text/event-stream").text.split("event: end")[0]
        return [json.loads(line.removeprefix("data: ")) for line in events.split("\n") if line.startswith("data: ")]

    def run(self, run_id):
        return self.call("GetRun", runId=run_id)["run"]

    async def run_with(self, goal):
        runs = await until(lambda: [run for run in self.call("ListRuns").get("runs", []) if run["goal"] == goal])
        return runs[0]["runId"]

    async def outcome(self, run_id):
        return await until(lambda: self.run(run_id).get("outcome"))

    def approvals(self, run_id):
        pending = self.call("ListPending").get("pending", [])
        return [one["approval"]["approvalId"] for one in pending if one["runId"] == run_id and "approval" in one]

    def allow(self, approval_id):
        self.call("Approve", approvalId=approval_id, decision="DECISION_ALLOW")

    def prompt(self, run_id):
        """The JSON of the run's last request to a model."""
        events = [update.get("event", {}) for update in self.stream("Watch", threadId=run_id, noFollow=True)]
        calls = [event["seq"] for event in events if "llmCall" in event]
        return "".join(piece["json"] for piece in self.stream("GetPrompt", runId=run_id, call=calls[-1]))

    async def parent_of_root_span(self, run_id):
        def find():
            lines = self.log.read_text().split("\n")[:-1]
            spans = [json.loads(line) for line in lines if line.startswith('{"span":"invoke_agent ')]
            return next((span for span in spans if span["attributes"]["tenter.thread.id"] == run_id), None)

        span = await until(find)
        return span["trace_id"], span["parent_span_id"]

    def stored_outcomes(self):
        """Reads the data folder, so it works after the process has gone."""
        lines = subprocess.check_output([BIN, "runs", "--data", self.data, "--json"], env=ENV).splitlines()
        return [json.loads(line).get("outcome") for line in lines]


@contextlib.contextmanager
def serving(folder, *flags):
    tenter = Tenter(folder)
    command = [BIN, "serve", CONFIG, "--a2a", "--mcp", *LISTEN, "--data", tenter.data, *flags]
    with tenter.log.open("w") as log, subprocess.Popen(command, env=ENV, stdout=log, stderr=log) as process:
        try:
            while not tenter.url:
                assert process.poll() is None, tenter.log.read_text()
                time.sleep(0.02)
            yield tenter
        finally:
            process.kill()
