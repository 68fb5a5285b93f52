"""Judges the exchanges in a folder's *.jsonl files by the vendors' SDKs, so that Tenter is not its own judge.

Each line has `api` (a key of APIS), `target` (the request's path), `request` (its body) and `response` (the whole SSE
text). `response` is null when there was no stream, or when a test broke it on purpose.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

from apis import APIS, REPLAY, VertexClaudeRequest
from shapes import faults


def request_faults(api: str, target: str, body: Any) -> list[str]:
    on_vertex = api == "anthropic" and target.partition("?")[0].endswith(":streamRawPredict")
    return faults(body, VertexClaudeRequest if on_vertex else APIS[api].request, "request")


def events(stream: str) -> Iterator[tuple[str | None, str]]:
    """The name and the data of each event."""
    for block in re.sub(r"\r\n?", "\n", stream).split("\n\n"):
        names = re.findall(r"^event: ?(.*)", block, re.MULTILINE)
        if data := re.findall(r"^data: ?(.*)", block, re.MULTILINE):
            yield names[-1] if names else None, "\n".join(data)


@cache
def response_faults(api: str, stream: str) -> list[str]:
    found = []
    reports_error = False
    for name, data in events(stream):
        if data == "[DONE]" and api in ("openai", "responses"):
            continue
        try:
            event = json.loads(data)
        except ValueError:
            event = None
        if not isinstance(event, dict):
            found.append("event: not a JSON object")
            continue
        found += faults(event, APIS[api].event, "event")
        # Anthropic's client skips an event that has no name.
        if (name or api == "anthropic") and name != event.get("type", name):
            found.append(f"event<{event['type']}>: named {name}")
        reports_error |= "error" in event or event.get("type") == "error"

    REPLAY.stream = stream
    try:
        if not APIS[api].read():
            found.append("client: the reply has no end")
    except Exception as error:
        if not (reports_error and isinstance(error, APIS[api].error)):
            found.append(f"client: {type(error).__name__}: {' '.join(str(error).split())[:120]}")
    return found


def judge(folder: Path) -> int:
    """Prints each distinct fault once, and returns the exit status."""
    places: dict[str, list[str]] = defaultdict(list)
    seen: dict[str, set[bytes]] = {api: set() for api in APIS}
    for file in sorted(folder.glob("*.jsonl")):
        for number, line in enumerate(file.read_bytes().splitlines(), 1):
            place = f"{file}:{number}"
            try:
                api, target, request, response = itemgetter("api", "target", "request", "response")(json.loads(line))
                if line in seen[api]:
                    continue
            except (ValueError, LookupError, TypeError):
                places["not an exchange"].append(place)
                continue
            seen[api].add(line)
            found = request_faults(api, target, request) + ([] if response is None else response_faults(api, response))
            for fault in set(found):
                places[f"{api}: {fault}"].append(place)

    for fault, where in sorted(places.items()):
        print(f"{fault}\n    {len(where)} x, as in {where[0]}")
    for api, lines in seen.items():
        print(f"{api}: {len(lines) or 'no'} distinct exchanges")
    return 1 if places or not all(seen.values()) else 0


if __name__ == "__main__":
    sys.exit(judge(Path(sys.argv[1])))
