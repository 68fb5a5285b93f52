"""Each case spoils one thing in a sound exchange, and expects the judge to name it."""

import json

import pytest

from judge import judge, request_faults, response_faults

REQUESTS = {
    "openai": """{"model":"m","stream":true,"messages":[{"role":"assistant","reasoning_content":"t","tool_calls":[
        {"id":"c","type":"function","function":{"name":"f","arguments":"{}"},"extra_content":{}}]}]}""",
    "responses": """{"model":"m","stream":true,"input":[{"type":"reasoning","id":"r","summary":[]},
        {"role":"user","content":[{"type":"input_image","image_url":"u","detail":"auto"}]}]}""",
    "anthropic": """{"model":"m","stream":true,"max_tokens":9,"messages":[{"role":"user","content":[
        {"type":"tool_result","tool_use_id":"c","content":[{"type":"text","text":"t"}]}]}]}""",
    "gemini": """{"contents":[{"role":"user","parts":[{"functionResponse":{"name":"f","response":{}}},
        {"inlineData":{"mimeType":"image/png","data":"c2ln"}}]}]}""",
}
RESPONSE = """{"id":"r","object":"response","created_at":1,"model":"m","output":[],"parallel_tool_calls":true,\
"tool_choice":"auto","tools":[]}"""
EVENTS = {
    "openai": [
        '{"id":"c","object":"chat.completion.chunk","created":1,"model":"m",'
        '"choices":[{"index":0,"delta":{"role":"assistant","content":"t"},"finish_reason":"length"}]}',
    ],
    "responses": [
        '{"type":"response.created","sequence_number":0,"response":' + RESPONSE + "}",
        '{"type":"response.completed","sequence_number":1,"response":' + RESPONSE + "}",
    ],
    "anthropic": [
        '{"type":"message_start","message":{"id":"i","type":"message","role":"assistant","model":"m","content":[],'
        '"usage":{"input_tokens":1,"output_tokens":0}}}',
        '{"type":"ping"}',
        '{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":1}}',
        '{"type":"message_stop"}',
    ],
    "gemini": ['{"candidates":[{"content":{"role":"model","parts":[{"text":"t"}]},"finishReason":"STOP"}]}'],
}
ERRORS = {
    "openai": '{"error":{"type":"server_error","message":"x"}}',
    "responses": '{"type":"error","sequence_number":1,"message":"x"}',
    "anthropic": '{"type":"error","error":{"type":"overloaded_error","message":"x"}}',
    "gemini": '{"error":{"code":503,"message":"x"}}',
}


def sse(events):
    names = [json.loads(event).get("type") for event in events]
    return "".join(
        (f"event: {name}\n" if name else "") + f"data: {event}\n\n" for name, event in zip(names, events, strict=True)
    )


@pytest.mark.parametrize(
    ("api", "old", "new", "fault"),
    [
        ("openai", '"arguments"', '"args"', "function.args: unknown"),
        ("openai", '"stream"', '"reasoning":"t","stream"', "request.reasoning: unknown"),
        ("responses", ',"summary":[]', "", "<reasoning>.summary: missing"),
        ("responses", '"input_image"', '"output_image"', "cannot be {'type': 'output_image'}"),
        ("anthropic", '"text":"t"', '"text":"t","x":1', "<text>.x: unknown"),
        ("anthropic", "9", '"9"', "max_tokens: cannot be '9'"),
        ("gemini", "mimeType", "mime_type", "mime_type: unknown"),
        ("gemini", '"name":"f",', "", "functionResponse.name: missing"),
        ("gemini", "c2ln", "no base64", "data: cannot be"),
    ],
)
def test_a_wrong_request_is_refused(api, old, new, fault):
    assert fault in "\n".join(request_faults(api, "/", json.loads(REQUESTS[api].replace(old, new))))


@pytest.mark.parametrize(
    ("api", "old", "new", "fault"),
    [
        ("openai", '"created":1,', "", "created: missing"),
        ("openai", '"length"', "null", "the reply has no end"),
        ("responses", '"sequence_number":1,', "", "sequence_number: missing"),
        ("responses", "response.created", "response.in_progress", "client: RuntimeError"),
        ("anthropic", "event: ping\n", "", "named None"),
        ("anthropic", '{"type":"ping"}', "{", "not a JSON object"),
        ("gemini", "STOP", "SPII_", "finishReason: cannot be"),
    ],
)
@pytest.mark.filterwarnings("ignore:.* is not a valid FinishReason")
def test_a_wrong_reply_is_refused(api, old, new, fault):
    assert fault in "\n".join(response_faults(api, sse(EVENTS[api]).replace(old, new)))


@pytest.mark.parametrize("api", ERRORS)
def test_a_stream_may_report_an_error(api):
    assert response_faults(api, sse([*EVENTS[api][:-1], ERRORS[api]])) == []


def test_claude_on_vertex_has_a_version_in_place_of_the_model():
    found = request_faults("anthropic", "/m:streamRawPredict", json.loads(REQUESTS["anthropic"]))
    assert found == ["request.anthropic_version: missing", "request.model: unknown"]


def test_a_folder_passes_only_with_every_api_and_no_fault(tmp_path, capsys):
    for api, request in REQUESTS.items():
        assert judge(tmp_path) == 1
        exchange = {"api": api, "target": "/", "request": json.loads(request), "response": sse(EVENTS[api])}
        (tmp_path / f"{api}.jsonl").write_text(json.dumps(exchange))
    assert judge(tmp_path) == 0

    wrong = [json.dumps({"api": "gemini", "target": target, "request": {}, "response": None}) for target in "aab"]
    (tmp_path / "wrong.jsonl").write_text("\n".join(wrong))
    assert judge(tmp_path) == 1
    assert f"gemini: request.contents: missing\n    2 x, as in {tmp_path}/wrong.jsonl:1\n" in capsys.readouterr().out
