"""Images and PDFs: as inputs, as outputs and in workers."""

import random
import sys

import pytest
from support import PACKAGE, events, write_config
from support.pictures import PDF, PNG

import tenter
from tenter import Media
from tenter.testing import Server

AGENTS = {name: {"kind": "function", "function": name} for name in ("echo", "describe", "shout", "forge", "bundle")} | {
    "viewer": {"kind": "llm"},
    "painter": {"kind": "llm", "use": ["draw"]},
    "planner": {"kind": "planner", "backend": "twice"},
}
REPLIES = [
    {"path": "painter", "turn": 1, "tool_calls": [{"name": "draw", "arguments": {}}]},
    {"path": "*", "text": "A dot."},
]
DOT = Media(PNG, "dot.png", media_type="image/png")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = write_config(tmp_path_factory.mktemp("config"), AGENTS, workers={"studio": {"read_only": ["draw"]}})
    with Server(config, replies=REPLIES, workers=[[sys.executable, PACKAGE / "tests/support/media_worker.py"]]) as one:
        yield one


@pytest.fixture(scope="module")
def client(server):
    with server.client() as client:
        yield client


def run(client, profile, **inputs):
    return client.spawn("Go.", profile=profile, inputs=inputs).result()


def shown(client, call):
    """The files in the request of an `llm_call`."""
    messages = client.get_prompt(call.run_id, call.seq)["messages"]
    parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
    keys = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    keys += [part["file"]["file_data"] for part in parts if part["type"] == "file"]
    return [client.get_value(call.run_id, key) for key in keys]


def test_a_path_is_media_by_its_suffix_and_reaches_the_model(client, tmp_path):
    (tmp_path / "dot.PNG").write_bytes(PNG)
    (tmp_path / "report.pdf").write_bytes(PDF)
    thread = client.spawn("Look.", profile="viewer", inputs={file.stem: file for file in tmp_path.iterdir()})
    [call] = events(thread, "llm_call")
    assert shown(client, call) == [
        Media(PNG, "dot.PNG", media_type="image/png"),
        Media(PDF, "report.pdf", media_type="application/pdf"),
    ]


def test_a_large_file_reads_back_byte_for_byte(server, connect):
    client, data = connect(server.url), PNG + random.Random(0).randbytes(5 << 20)
    assert run(client, "echo", file=Media(data, "big")).output == Media(data, "big", media_type="image/png")


def test_an_artifact_is_read_and_copied_by_its_key(client):
    result = run(client, "echo", file=Media(PNG, "dot.png"))
    [key] = result.artifacts
    assert client.get_value(result.run_id, key) == DOT
    assert run(client, "echo", file=tenter.Reference(run_id=result.run_id, key=key)).output == DOT


def test_a_tools_image_is_in_its_result_and_the_model_is_shown_it(client):
    log = events(client.spawn("Draw.", profile="painter"))
    [[reference]] = [event.tool_result.media for event in events(log, "tool_result")]
    assert (reference.media_type, reference.media_name) == ("image/png", "dot.png")
    assert client.get_value(reference.run_id, reference.key) == DOT
    assert shown(client, events(log, "llm_call")[-1]) == [DOT]


def test_a_function_gets_the_type_that_the_bytes_have(client):
    file = Media(PDF, "report.png", media_type="image/png")
    assert run(client, "describe", file=file).output == ["application/pdf", "report.png", len(PDF)]


def test_components_pass_a_file_on(client):
    result = run(client, "planner", file=DOT)
    assert result.ok, result
    assert [step["was"] for step in result.output["results"].values()] == ["dot.png", "new-dot.png"]


@pytest.mark.parametrize(("profile", "file"), [("shout", DOT), ("echo", "words"), ("echo", {"data": "words"})])
def test_an_input_is_held_to_its_annotation(client, profile, file):
    error = run(client, profile, file=file).error
    assert (error.code, "`file`" in error.message) == ("bad_input", True)


@pytest.mark.parametrize(
    ("data", "why"), [(b"words", "not a PNG, JPEG"), (PNG + bytes(20 << 20), "20 MiB")], ids=["words", "large"]
)
def test_a_file_that_no_model_takes_is_refused(client, data, why):
    with pytest.raises(tenter.InvalidArgument, match=why) as refusal:
        run(client, "viewer", photo=Media(data, "photo.png"))
    assert "photo" in str(refusal.value)


@pytest.mark.parametrize(("profile", "why"), [("forge", "not a PNG, JPEG"), ("bundle", "Media cannot be written")])
def test_a_result_that_is_not_one_image_fails_its_call(client, profile, why):
    assert why in run(client, profile).error.message


def test_a_path_in_place_of_bytes_is_refused():
    with pytest.raises(TypeError, match=r"Media\.read"):
        Media("dot.png")
