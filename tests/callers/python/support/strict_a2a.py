"""The A2A SDK skips what it does not know in a response. Under this fixture it refuses that, and any missing field."""

import pytest
from a2a.client import card_resolver
from a2a.client.transports import jsonrpc
from a2a.types import AgentCard, ListTasksResponse
from a2a.utils.proto_utils import validate_proto_required_fields
from google.protobuf.json_format import ParseDict


def parse(document, message):
    ParseDict(document, message)
    if isinstance(message, ListTasksResponse):
        # These are required and may be empty, which the SDK's check cannot tell from absent.
        assert document.keys() == {"tasks", "nextPageToken", "pageSize", "totalSize"}
        for task in message.tasks:
            validate_proto_required_fields(task)
    else:
        validate_proto_required_fields(message)
    return message


@pytest.fixture(autouse=True)
def strict_a2a(monkeypatch):
    monkeypatch.setattr(jsonrpc, "parse_lenient", parse)
    monkeypatch.setattr(card_resolver, "parse_agent_card", lambda document: parse(document, AgentCard()))
