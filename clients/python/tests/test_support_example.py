"""examples/support, as its README runs it."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import pytest
from support import GIVE_UP_S, PACKAGE, events, last_prompt
from support.model import Model

from tenter.testing import eval_cases, serve
from tenter.v1.event_pb2 import TOOL_STATUS_OK

EXAMPLE = PACKAGE.parents[1] / "examples/support"
WORKERS = [[sys.executable, EXAMPLE / "worker.py"]]


def run(*args, typed="", **settings):
    environment = os.environ | settings
    return subprocess.run(args, input=typed, env=environment, capture_output=True, text=True, timeout=GIVE_UP_S)


def test_its_config_is_clean():
    done = run(os.environ["TENTER_BIN"], "lint", EXAMPLE, "--strict")
    assert done.returncode == 0, done.stdout


def test_it_plays_its_script_with_one_command():
    done = run(sys.executable, EXAMPLE / "main.py")
    assert (done.returncode, done.stderr) == (0, "")
    once = ["R-1001-1", "[question] Does it flicker", "socket is faulty", "[approval] refund", "R-1002-1"]
    assert [done.stdout.count(text) for text in once] == [1] * len(once)
    assert sorted(once, key=done.stdout.index) == once


def test_what_the_script_says_is_what_the_tools_did():
    main = runpy.run_path(str(EXAMPLE / "main.py"))
    with serve(EXAMPLE, replies=EXAMPLE / "replies.yaml", workers=WORKERS) as client:
        main["converse"](client, main["Terminal"](iter(main["TYPED"])))
        large, photo, small = (run.run_id for run in client.list_runs())
        results = [one for run in (small, photo, large) for one in events(client.watch(run), "tool_result")]
        assert {event.tool_result.status for event in results} == {TOOL_STATUS_OK}

        seen_by_tech = json.dumps(last_prompt(client, photo))
        assert "image/png" in seen_by_tech and "has the plus plan" in seen_by_tech
        messages = last_prompt(client, large)["messages"]
        assert "C-1042" in messages[0]["content"]
        told = "".join(message["content"] for message in messages if message["role"] == "tool")
        assert '{"reference":"R-1001-1","amount":6.0,"approver":null}' in told
        assert '{"reference":"R-1002-1","amount":240.0,"approver":"duty manager"}' in told


def test_one_flag_puts_a_model_in_place_of_the_script():
    with Model() as model:
        model.answers += ["Hello from the model.", "A lamp."]
        typed = f"Hello.\n/photo missing.png\n/photo {EXAMPLE / 'lamp.png'}\n"
        done = run(sys.executable, EXAMPLE / "main.py", "--model", "openai/any", typed=typed, OPENAI_BASE_URL=model.url)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Hello from the model." in done.stdout and "That was not sent" in done.stdout
    assert "data:image/png" in json.dumps(model.requests[1])


@pytest.mark.parametrize("case", eval_cases(EXAMPLE, EXAMPLE / "cases.yaml", workers=WORKERS), ids=str)
def test_its_cases_pass_from_their_recordings_with_no_model(case):
    assert case.check().run_ids


def test_changed_instructions_fail_a_case_and_the_failure_names_the_request(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "support")
    billing = copy / "agents/billing/AGENT.md"
    billing.write_text(billing.read_text().replace("Look an order up before you refund it.", "Refund on sight."))
    with pytest.raises(AssertionError) as raised:
        for case in eval_cases(copy, copy / "cases.yaml", workers=WORKERS):
            case.check()
    assert "triage/billing" in str(raised.value) and "Refund on sight." in str(raised.value)


def test_a_case_that_forbids_a_refund_fails_when_the_model_makes_one(tmp_path):
    customer = {"customer": "C-1042"}
    asked = {"goal": "I was charged twice for order 1001.", "variables": customer, "labels": customer}
    stubs = [{"tool": "refund", "result": "done"}]
    cases = [
        {"name": f"never {tool}", **asked, "stubs": stubs, "expect": {"outcome": "ok", "tool_calls": {"never": [tool]}}}
        for tool in ("search_manuals", "refund")
    ]
    (tmp_path / "cases.yaml").write_text(json.dumps({"cases": cases}))
    kept, broken = eval_cases(EXAMPLE, tmp_path / "cases.yaml", replies=EXAMPLE / "replies.yaml", workers=WORKERS)
    assert "R-1001-1" in kept.check().output
    [failure] = broken.run().failures
    assert "refund" in failure and "1001" in failure
