"""Eval cases as tests."""

import json
import subprocess
import sys

import pytest
from support import GIVE_UP_S, write_config

from tenter.testing import eval_cases

# Neither a flag's dash nor a line end of Unicode's may confuse the command or the reading of its lines.
REPLIES = [{"path": "*", "text": "Well,\u2028hello."}]
CASES = [
    {"name": "greets", "goal": "Say hello", "expect": {"output": {"contains": ["hello"]}}},
    {"name": "-greets twice", "goal": "Say hello", "expect": {"output": {"contains": ["bonjour", "hola"]}}},
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write_config(tmp_path / "config", {"greeter": {"kind": "llm"}})
    (tmp_path / "cases.yaml").write_text(json.dumps({"cases": CASES}))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_case_gives_its_result_and_a_check_its_failures(folder, monkeypatch):
    good, bad = eval_cases("config", "cases.yaml", replies=REPLIES)
    monkeypatch.chdir(folder / "config")
    monkeypatch.setenv("TENTER_WORKER", "exit 1")
    result = good.check()
    assert (result.name, result.passed, result.failures, result.output) == ("greets", True, [], REPLIES[0]["text"])
    assert (len(result.run_ids), result.llm_calls) == (1, 1)

    result = bad.run()
    assert not result.passed and "bonjour" in result.failures[0]
    with pytest.raises(AssertionError) as raised:
        bad.check()
    assert str(raised.value) == "\n".join(["the case `-greets twice` failed:", *result.failures])


def test_flags_hold_for_one_run_or_for_every_case(folder):
    eval_cases("config", "cases.yaml", replies=REPLIES)[0].check("--record")
    changed = [{"path": "*", "text": "A new hello."}]
    assert eval_cases("config", "cases.yaml")[0].check().output == REPLIES[0]["text"]
    assert eval_cases("config", "cases.yaml", replies=changed, args=["--fresh"])[0].check().output == "A new hello."


def test_a_mistake_in_the_cases_is_an_error_that_says_where(folder):
    [case, _] = eval_cases("config", "cases.yaml", replies=REPLIES)
    (folder / "cases.yaml").write_text("cases:\n  - name: greets\n    gaol: Say hello\n")
    for attempt in (lambda: eval_cases("config", "cases.yaml"), case.run):
        with pytest.raises(RuntimeError, match=r"cases\.yaml:3:5"):
            attempt()


def test_pytest_makes_a_test_of_each_case(folder):
    (folder / "test_cases.py").write_text(
        "import pytest\n"
        "from tenter.testing import eval_cases\n"
        f"@pytest.mark.parametrize('case', eval_cases('config', 'cases.yaml', replies={REPLIES!r}), ids=str)\n"
        "def test_case(case):\n"
        "    case.check()\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-v"], capture_output=True, text=True, timeout=GIVE_UP_S)
    assert "test_case[greets] PASSED" in done.stdout and "test_case[-greets twice] FAILED" in done.stdout
    assert "bonjour" in done.stdout
