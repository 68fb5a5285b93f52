"""Where `tenter.testing` finds the server."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tenter.testing import binary

WHEEL_FILES = {
    "tenter_server-1.data/scripts/tenter": "#!/bin/sh\n",
    "tenter_server-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tenter-server\nVersion: 1\n",
    "tenter_server-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
    "tenter_server-1.dist-info/RECORD": "",
}


@pytest.fixture
def on_path(tmp_path, monkeypatch) -> Path:
    """The only binary on PATH, with TENTER_BIN unset."""
    program = tmp_path / "path/tenter"
    program.parent.mkdir()
    program.touch(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    monkeypatch.delenv("TENTER_BIN", raising=False)
    return program


@pytest.fixture
def from_wheel(tmp_path, monkeypatch) -> Path:
    """The binary of a wheel that pip has installed in an environment which is not activated."""
    wheel = tmp_path / "tenter_server-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in WHEEL_FILES.items():
            archive.writestr(name, text)
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--no-index", wheel], check=True)
    monkeypatch.syspath_prepend(next(venv.glob("lib/*/site-packages")))
    return (venv / "bin/tenter").resolve()


def test_the_variable_comes_before_the_wheel(from_wheel, on_path, monkeypatch) -> None:
    monkeypatch.setenv("TENTER_BIN", "/chosen/tenter")
    assert binary.find() == "/chosen/tenter"


def test_the_wheel_comes_before_path(from_wheel, on_path) -> None:
    assert binary.find() == str(from_wheel)


def test_a_wheel_whose_binary_is_gone_is_passed_over(from_wheel, on_path) -> None:
    from_wheel.unlink()
    assert binary.find() == str(on_path)


def test_with_no_binary_the_error_names_each_way_to_get_one(on_path, monkeypatch) -> None:
    on_path.unlink()
    # The developer's own environment may have the wheel.
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(FileNotFoundError, match=r"`tenter-server`.*PATH.*TENTER_BIN"):
        binary.find()
