"""The turns of a conversation, as pairs or in the shape of OpenAI's messages, for clients and workers alike."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from tenter.fields import build, listed, mistaken
from tenter.v1.types_pb2 import ROLE_ASSISTANT, ROLE_USER, HistoryMessage

Turn = tuple[Literal["user", "assistant"], str] | Mapping[str, Any]
"""Who spoke and what they said: a pair, or a dict with `role` and `content`."""

_ROLES = {"user": ROLE_USER, "assistant": ROLE_ASSISTANT}
_TEXT_PARTS = ("text", "input_text", "output_text")


def to_messages(turns: Iterable[Turn] | None, name: str = "history") -> list[HistoryMessage]:
    if isinstance(turns, Mapping):
        raise mistaken(name, "a list of turns", turns)
    return [_message(f"{name}[{i}]", turn) for i, turn in enumerate(listed(name, turns))]


def _message(name: str, turn: Any) -> HistoryMessage:
    is_pair = isinstance(turn, tuple) or _member(turn, "role") is None
    role, said = _pair(name, turn) if is_pair else (_member(turn, "role"), _member(turn, "content"))
    if not isinstance(role, str) or role not in _ROLES:
        advice = "; instructions belong in the agent's AGENT.md" if role in ("system", "developer") else ""
        raise ValueError(f"`{name}` has the role {role!r}, and a role is 'user' or 'assistant'{advice}")
    if _member(turn, "tool_calls") or _member(turn, "function_call"):
        raise ValueError(f"`{name}` has tool calls, and a turn holds only text")
    if said is None and not is_pair:
        raise ValueError(f"`{name}` has no `content`")
    if isinstance(said, list | tuple):
        said = "\n".join(_text_of(f"part {i} of `{name}`", part) for i, part in enumerate(said))
    try:
        return build(HistoryMessage, role=_ROLES[role], text=said)
    except (TypeError, ValueError) as error:
        raise type(error)(f"`{name}`: {error}") from None


def _pair(name: str, turn: Any) -> list[Any]:
    if isinstance(turn, Iterable) and not isinstance(turn, str | Mapping) and len(pair := list(turn)) == 2:
        return pair
    raise TypeError(f"`{name}` must be a (role, text) pair, or a dict with `role` and `content`")


def _text_of(name: str, part: Any) -> str:
    if isinstance(part, str):
        return part
    kind, text = _member(part, "type"), _member(part, "text")
    if kind not in _TEXT_PARTS:
        raise ValueError(f"{name} is {kind!r}, and a turn holds only text; send an image or a PDF in `inputs`")
    if not isinstance(text, str):
        raise TypeError(f"{name} needs a string as its `text`")
    return text


def _member(holder: Any, name: str) -> Any:
    """OpenAI's library takes dicts, and returns objects of the same shape."""
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
