"""Picks the text that is meant for the user out of a run's stream, so that each part of it is given once."""

import json
import re
from typing import Any

from tenter.v1.event_pb2 import Delta

_BREAK = "\n\n"
_REASONING_TAGS = ("think", "thinking", "reasoning")
_TO_LAST_SENTENCE_END = re.compile(r".*(?:[.!?]\s|[\n。\uff01\uff1f])", re.S)


class AnswerText:
    """Each method returns the text that is now due, which may be none.

    A passage is what one model turn says. A retry, or the call that follows one that failed, writes it again.
    """

    def __init__(self) -> None:
        self.call = 0
        """The `seq` of the user-facing call that is open."""
        self._attempt = 0
        self._received = 0
        """How many bytes of this attempt have come without a gap."""
        self._opening: str | None = ""
        """Its text so far, until the answer in it begins."""
        self._unsent = ""
        """Its text so far, while that only repeats what was given."""
        self._repeating = False
        self._passage: list[str] = []
        """The open passage, as it was given."""
        self._last_passage = ""
        self._needs_break = False

    def begin(self, call: int) -> None:
        self.call = call
        self._restart(0)

    def add(self, delta: Delta) -> str:
        if delta.call != self.call or delta.attempt < self._attempt:
            return ""
        if delta.attempt > self._attempt:
            self._restart(delta.attempt)
        if delta.offset > self._received:
            return ""  # One was dropped, so the rest must wait for the result.
        new = delta.text.encode()[self._received - delta.offset :]
        self._received += len(new)
        return self._extend(new.decode())

    def end(self, text: str | None) -> str:
        """Takes the call's whole text, or `None` if it failed."""
        self.call = 0
        return "" if text is None else self._complete(text)

    def finish(self, output: str, is_json: bool) -> str:
        """Takes the root's output."""
        last = self._last_passage.strip()
        # Reasoning that has only a closing tag is known as such too late to hold it back.
        said = re.split(rf"</(?:{'|'.join(_REASONING_TAGS)})>\s*", last, maxsplit=1)[-1], last
        if output.strip() in said or (is_json and any(_says(one, output) for one in said)):
            return ""
        return self._complete(output)

    def _restart(self, attempt: int) -> None:
        self._attempt, self._received = attempt, 0
        self._opening, self._unsent, self._repeating = "", "", bool(self._passage)

    def _complete(self, text: str) -> str:
        self._restart(0)
        due = self._extend(text)
        self._last_passage = _after_reasoning(text) or self._last_passage
        self._needs_break |= bool(self._passage)
        self._passage = []
        return due

    def _extend(self, text: str) -> str:
        if self._opening is not None:
            self._opening += text
            if not (text := _after_reasoning(self._opening)):
                return ""
            self._opening = None
        if self._repeating:
            self._unsent += text
            given, written = "".join(self._passage), self._unsent
            if given.startswith(written):
                return ""
            kept = given
            if not written.startswith(given):
                # What was given cannot be taken back. The new wording goes on from the sentence in which they part.
                parting = next(at for at, pair in enumerate(zip(given, written, strict=False)) if pair[0] != pair[1])
                shared = _TO_LAST_SENTENCE_END.match(given, 0, parting)
                kept, self._needs_break = shared.group() if shared else "", True
            self._passage, self._repeating, text = [kept] if kept else [], False, written[len(kept) :]
        if not text:
            return ""
        self._passage.append(text)
        lead, self._needs_break = _BREAK if self._needs_break else "", False
        return lead + text


def _after_reasoning(text: str) -> str:
    """Some models reason in tags before they answer, and the server leaves that out of the output too."""
    text = text.lstrip()
    for tag in _REASONING_TAGS:
        if text.startswith(f"<{tag}>"):
            return text.partition(f"</{tag}>")[2].lstrip()
    return "" if any(f"<{tag}>".startswith(text) for tag in _REASONING_TAGS) else text


def _says(passage: str, output: str) -> bool:
    """The server takes JSON out of any fence or prose around it, and adds the schema's defaults."""
    for start in re.finditer(r"[{\[]", passage):
        try:
            said, _ = json.JSONDecoder().raw_decode(passage, start.start())
        except ValueError:
            continue
        return _is_part(said, json.loads(output))
    return False


def _is_part(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_part(value, whole[key]) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_is_part, part, whole))
    return bool(part == whole)
