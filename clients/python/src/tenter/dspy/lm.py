"""A DSPy language model that asks through a worker's call."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dspy
from dspy import lm15

from tenter import Call, Failure
from tenter.turns import Turn


class _Engine:
    supported_params = frozenset({"response_format", "temperature"})

    def __init__(self, call: Call, model: str) -> None:
        self._call = call
        self._model = model
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def complete(self, request: Any) -> Any:
        turns: list[Turn] = [
            ("assistant" if message.role == "assistant" else "user", _text(message.parts))
            for message in request.messages
        ]
        system = request.system if isinstance(request.system, str) else _text(request.system or ())
        temperature, wants_json = request.config.temperature, request.config.response_format is not None
        key = self._key(self._model, system, turns, temperature, wants_json)
        text = self._call.ask(key, turns, system=system, model=self._model, temperature=temperature, json=wants_json)
        message = lm15.Message.assistant([lm15.TextPart(text)])
        return lm15.Response(id=None, model=request.model, message=message, finish_reason="stop", usage=lm15.Usage())

    def _key(self, *request: object) -> str:
        """A later attempt gets the answers of an earlier one, while a question that is put twice is answered twice."""
        digest = hashlib.sha256(json.dumps(request).encode()).hexdigest()[:32]
        with self._lock:
            self._asked[digest] += 1
            return f"dspy-{digest}-{self._asked[digest]}"


def _text(parts: Any) -> str:
    if not all(isinstance(part, lm15.TextPart) for part in parts):
        raise Failure("params", "invalid_model_call", "a model call through Tenter can hold only text")
    return "".join(part.text for part in parts)


@contextmanager
def metered_lm(call: Call, model: str = "") -> Iterator[Any]:
    """Makes Tenter the language model of the DSPy code inside, in a sync function. `model` defaults to the thread's."""
    # Tenter retries, logs and remembers answers itself, and one run's prompts must not stay behind for the next.
    lm = dspy.BaseLM(model or "tenter", engine=_Engine(call, model), cache=False, num_retries=0)
    try:
        with dspy.context(lm=lm, disable_history=True, trace=[]):
            yield lm
    except dspy.LMError as error:
        # DSPy wraps what an engine raises, and the server must see an exhausted budget as just that.
        if isinstance(error.__cause__, Failure):
            raise error.__cause__ from None
        raise
