"""The wheel, installed where the checkout and the extras are out of reach, runs the README as it is written."""

import os
import re
import subprocess
import sys
import zipfile

import pytest
from support import PACKAGE, SCENARIO
from support.pictures import PNG

from tenter.testing import Server


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, PACKAGE], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """Runs the fresh environment's Python in a folder that holds the README's files."""
    folder = tmp_path_factory.mktemp("user")
    program = folder / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    subprocess.run([sys.executable, "-m", "pip", "--python", program, "install", "--no-compile", wheel], check=True)
    for name, text in re.findall(r"^```\w+ (\S+)\n(.*?)^```", (PACKAGE / "README.md").read_text(), re.M | re.S):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "chart.png").write_bytes(PNG)

    def run(*args, **settings):
        environment = os.environ | {"PYTHONPATH": ""} | settings
        return subprocess.run([program, *args], cwd=folder, env=environment, capture_output=True, text=True)

    return run


def test_the_wheel_holds_the_types_and_every_skill(wheel):
    source = PACKAGE / "src"
    expected = {str(file.relative_to(source)) for pattern in ("*.md", "*.pyi") for file in source.rglob(pattern)}
    assert expected | {"tenter/py.typed"} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize(
    ("file", "printed"),
    [
        ("example.py", "ok One two three.\n"),
        ("follow.py", "ok\n"),
        ("again.py", "One two three.\n0\n"),
        ("look.py", "One two three.\n"),
        ("chat.py", "One two three.ok\n"),
        ("people.py", "One two three.\n"),
    ],
)
def test_the_readmes_clients_run(python, file, printed):
    with Server(SCENARIO) as server:
        done = python(file, TENTER_SERVER=server.url)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith(printed)


def test_the_readmes_typed_answer_is_read(python):
    with Server(SCENARIO, replies=[{"path": "*", "json": {"serious": True}}]) as server:
        assert python("verdict.py", TENTER_SERVER=server.url).stdout == "True\n"


def test_the_readmes_worker_passes_the_readmes_test(python):
    done = python("check.py")
    assert (done.returncode, done.stderr) == (0, "")


def test_an_extra_that_is_missing_is_named(python):
    assert "install tenter[dspy]" in python("-m", "tenter.dspy").stderr
