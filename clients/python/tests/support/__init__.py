"""What the tests share."""

import json
import time
from pathlib import Path

from tenter import Event

PACKAGE = Path(__file__).parents[2]
SCENARIO = PACKAGE.parent / "scenario"
GIVE_UP_S = 60


def until(condition):
    """Polls for something that no event reports. The limit only keeps a failing test from hanging."""
    give_up = time.monotonic() + GIVE_UP_S
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return found


def events(updates, kind=None):
    return [one for one in updates if isinstance(one, Event) and (kind is None or one.HasField(kind))]


def read_to(thread, kind):
    """The thread's updates up to and including its next event of this kind."""
    seen = []
    for update in thread:
        seen.append(update)
        if events([update], kind):
            return seen
    raise AssertionError(f"it ended with no {kind}: {seen[-1:]}")


def calls(name, **arguments):
    """The part of a scripted reply that calls one tool."""
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def last_prompt(client, run_id):
    return client.get_prompt(run_id, events(client.watch(run_id), "llm_call")[-1].seq)


def write_config(folder, agents, **fabric):
    """Each of `agents` is the frontmatter of an AGENT.md."""
    files = {f"agents/{name}/AGENT.md": settings for name, settings in agents.items()} | {"fabric.md": fabric}
    for name, settings in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"---\n{json.dumps(settings)}\n---\nDo as you are asked.\n")
    return folder
