"""For each API: the SDK's types of a request and an event, and the SDK's client that reads a stream."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Required

import anthropic
import httpx2
import openai
from anthropic.types import message_create_params
from google import genai
from google.genai import types as google
from openai.types import chat, responses
from openai.types.chat import chat_completion_chunk, completion_create_params
from openai.types.responses import response_create_params
from typing_extensions import TypedDict

from shapes import AMENDED, Field, fields

ClaudeRequest = message_create_params.MessageCreateParamsStreaming


class VertexClaudeRequest(TypedDict, total=False):
    anthropic_version: Required[str]


class Ping(TypedDict, total=False):
    type: Required[Literal["ping"]]


class ChatError(TypedDict, total=False):
    error: Required[openai.types.ErrorObject]


# Google's SDK builds the body from its arguments, and has a type for each of the body's fields but not for the whole.
class GeminiRequest(TypedDict, total=False):
    contents: Required[list[google.Content]]
    systemInstruction: google.Content
    tools: list[google.Tool]
    toolConfig: google.ToolConfig
    generationConfig: google.GenerationConfig
    safetySettings: list[google.SafetySetting]
    cachedContent: str
    labels: dict[str, str]


class GeminiStatus(TypedDict, total=False):
    code: Required[int]
    message: Required[str]
    status: str
    details: list[dict[str, Any]]


class GeminiError(TypedDict, total=False):
    error: Required[GeminiStatus]


# Other servers of Chat Completions document these fields, which carry reasoning and its signatures.
SIGNED = {"extra_content": Field(dict[str, Any])}
REASONED = SIGNED | {
    "reasoning": Field(str | None),
    "reasoning_content": Field(str | None),
    "reasoning_details": Field(list[dict[str, Any]]),
}
AMENDED[chat.ChatCompletionAssistantMessageParam] = AMENDED[chat_completion_chunk.ChoiceDelta] = REASONED
AMENDED[chat.ChatCompletionMessageFunctionToolCallParam] = AMENDED[chat_completion_chunk.ChoiceDeltaToolCall] = SIGNED
# The SDK speaks version 2026-10-21 of Anthropic's API, which dropped the temperature that 2023-06-01 takes.
AMENDED[ClaudeRequest] = {"temperature": Field(float)}
# Vertex takes the model from the URL.
AMENDED[VertexClaudeRequest] = {name: field for name, field in (fields(ClaudeRequest) or {}).items() if name != "model"}
# Google's SDK names the two roles only in a description.
AMENDED[google.Content] = {"role": Field(Literal["user", "model"])}


class Replay(httpx2.MockTransport):
    """Answers every request with `stream`, so that one client, which is slow to make, reads them all."""

    stream = ""

    def __init__(self) -> None:
        super().__init__(
            lambda _: httpx2.Response(200, text=self.stream, headers={"content-type": "text/event-stream"})
        )


REPLAY = Replay()
HTTP = httpx2.Client(transport=REPLAY)
URL = "http://vendor.invalid"
OPENAI = openai.OpenAI(api_key="key", base_url=URL, http_client=HTTP, max_retries=0)
ANTHROPIC = anthropic.Anthropic(api_key="key", base_url=URL, http_client=HTTP, max_retries=0)
GEMINI = genai.Client(vertexai=False, api_key="key", http_options=google.HttpOptions(base_url=URL, httpx_client=HTTP))


def read_chat() -> bool:
    with OPENAI.chat.completions.stream(model="model", messages=[]) as stream:
        return any(choice.finish_reason for choice in stream.until_done().current_completion_snapshot.choices)


def read_responses() -> bool:
    with OPENAI.responses.stream(model="model", input="") as stream:
        return list(stream)[-1].type in ("response.completed", "response.incomplete", "response.failed", "error")


def read_anthropic() -> bool:
    with ANTHROPIC.messages.stream(model="model", max_tokens=1, messages=[]) as stream:
        return list(stream)[-1].type == "message_stop" and stream.get_final_message().stop_reason is not None


def read_gemini() -> bool:
    config = google.GenerateContentConfig(
        automatic_function_calling=google.AutomaticFunctionCallingConfig(disable=True)
    )
    return any(
        (chunk.prompt_feedback and chunk.prompt_feedback.block_reason)
        or any(candidate.finish_reason for candidate in chunk.candidates or [])
        for chunk in list(GEMINI.models.generate_content_stream(model="model", contents="text", config=config))
    )


class Api(NamedTuple):
    request: Any
    event: Any
    # Reads the stream in REPLAY, and tells whether the reply came to an end.
    read: Callable[[], bool]
    # What the client raises for an error that the stream reports.
    error: type[Exception]


APIS = {
    "openai": Api(
        completion_create_params.CompletionCreateParamsStreaming,
        chat.ChatCompletionChunk | ChatError,
        read_chat,
        openai.APIError,
    ),
    "responses": Api(
        response_create_params.ResponseCreateParamsStreaming,
        responses.ResponseStreamEvent,
        read_responses,
        openai.APIError,
    ),
    "anthropic": Api(
        ClaudeRequest,
        anthropic.types.RawMessageStreamEvent | Ping | anthropic.types.ErrorResponse,
        read_anthropic,
        anthropic.APIStatusError,
    ),
    "gemini": Api(GeminiRequest, google.GenerateContentResponse | GeminiError, read_gemini, genai.errors.APIError),
}
