"""`Worker`: collects what a program offers, and serves it."""

import argparse
import asyncio
import contextlib
import json
import logging
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

from pydantic import BaseModel
from typing_extensions import Unpack

from tenter.connection import Connection, Credentials
from tenter.errors import TenterError
from tenter.v1 import worker_service_pb2 as pb
from tenter.worker import offers
from tenter.worker.attachment import Attachment
from tenter.worker.pool import attach_everywhere

log = logging.getLogger("tenter.worker")
F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=type[BaseModel])


class Worker:
    """A member of the pool `pool`, which works on up to `max_calls` calls of each server at once.

    The decorators take a sync or async function, and return it unchanged. A parameter of the type `Call` is given the
    call. `name` defaults to the function's. `idempotent` says that calling it twice does no harm, so that a call which
    is cut off is sent again; otherwise its outcome is reported as unknown.
    """

    def __init__(self, pool: str, *, max_calls: int = 16) -> None:
        if max_calls < 1:
            raise ValueError("max_calls must be at least 1")
        self._announcement = pb.Announcement(pool=pool, max_calls=max_calls)
        self._handlers: dict[tuple[str, str], offers.Handler] = {}

    def __repr__(self) -> str:
        return f"Worker({self._announcement.pool!r})"

    @overload
    def function(self, code: F, /, *, name: str = "", idempotent: bool = False) -> F: ...
    @overload
    def function(self, /, *, name: str = "", idempotent: bool = False) -> Callable[[F], F]: ...
    def function(self, code: Any = None, /, *, name: str = "", idempotent: bool = False) -> Any:
        """The body of `function` agents. Its parameters are the thread's inputs, and it returns the thread's output."""
        return self._decorate(code, "function", name, offers.function, idempotent)

    @overload
    def tool(self, code: F, /, *, name: str = "", idempotent: bool = False) -> F: ...
    @overload
    def tool(self, /, *, name: str = "", idempotent: bool = False) -> Callable[[F], F]: ...
    def tool(self, code: Any = None, /, *, name: str = "", idempotent: bool = False) -> Any:
        """A tool for models, which are shown its docstring and the schema of its parameters."""
        return self._decorate(code, "tool", name, offers.tool, idempotent)

    @overload
    def component(
        self, code: F, /, *, name: str = "", idempotent: bool = False, result_fields: Sequence[str] | None = None
    ) -> F: ...
    @overload
    def component(
        self, /, *, name: str = "", idempotent: bool = False, result_fields: Sequence[str] | None = None
    ) -> Callable[[F], F]: ...
    def component(
        self,
        code: Any = None,
        /,
        *,
        name: str = "",
        idempotent: bool = False,
        result_fields: Sequence[str] | None = None,
    ) -> Any:
        """The code of the skill of that name. `params` is a Pydantic model, and its other parameters are input ports.

        It returns a model or a dict, or a `ComponentResult` that holds one. `result_fields` defaults to the fields of
        the annotated result.
        """
        return self._decorate(code, "component", name, offers.component, idempotent, result_fields)

    @overload
    def planner(self, code: F, /, *, name: str = "", options: Sequence[str] = ()) -> F: ...
    @overload
    def planner(self, /, *, name: str = "", options: Sequence[str] = ()) -> Callable[[F], F]: ...
    def planner(self, code: Any = None, /, *, name: str = "", options: Sequence[str] = ()) -> Any:
        """A backend of the kind `planner`: it takes a `PlanRequest`, returns a plan, and has no other effect.

        `options` are the keys of the profile's `options` that it reads.
        """
        return self._decorate(code, "planner", name, offers.planner, options)

    @overload
    def schema(self, model: M, /, *, name: str = "") -> M: ...
    @overload
    def schema(self, /, *, name: str = "") -> Callable[[M], M]: ...
    def schema(self, model: Any = None, /, *, name: str = "") -> Any:
        """Offers a Pydantic model as an `output_schema`."""

        def add(model: M) -> M:
            text = json.dumps(model.model_json_schema(), indent=2, ensure_ascii=False) + "\n"
            self._offer("schema", pb.SchemaFile(name=name or model.__name__, json=text))
            return model

        return add if model is None else add(model)

    def add_skills(self, folder: str | Path) -> None:
        """Offers each `<name>/SKILL.md` under `folder`, but for those in hidden folders and in `references`."""
        files = [
            file
            for file in sorted(Path(folder).rglob("SKILL.md"))
            if not any(part.startswith(".") or part == "references" for part in file.relative_to(folder).parts)
        ]
        if not files:
            raise FileNotFoundError(f"there is no SKILL.md under {folder}")
        for file in files:
            self._offer("skill", pb.SkillFile(name=file.absolute().parent.name, markdown=file.read_text("utf-8")))

    def export(self, folder: str | Path) -> list[Path]:
        """Writes `skills/` and `schemas/` for a config that declares this pool, and returns the files."""
        texts = {Path(folder, "skills", one.name, "SKILL.md"): one.markdown for one in self._announcement.skills}
        texts |= {Path(folder, "schemas", f"{one.name}.json"): one.json for one in self._announcement.schemas}
        for file, text in texts.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
        return list(texts)

    async def serve(
        self, server: str | None = None, *, stop: asyncio.Event | None = None, **credentials: Unpack[Credentials]
    ) -> None:
        """`run`, in your own event loop and without signals. Setting `stop` drains; a cancel cuts off open calls."""
        connection = Connection.to(server, **credentials)

        def attach(address: str) -> Attachment:
            return Attachment(connection, address, self._announcement, self._handlers)

        await attach_everywhere(connection, attach, stop or asyncio.Event())

    def run(self, server: str | None = None, **credentials: Unpack[Credentials]) -> None:
        """Serves until SIGTERM or SIGINT, then answers its open calls and returns. A second signal does not wait.

        It attaches to every address of the server, and again whenever a stream ends. It raises `TenterError` only for
        a refusal that trying again cannot cure: an unknown pool, an invalid announcement, a bad token, or an expired
        one that no `token` function replaces.
        """

        async def until_signalled() -> None:
            loop, stop = asyncio.get_running_loop(), asyncio.Event()
            serving = asyncio.create_task(self.serve(server, stop=stop, **credentials))

            def on_signal() -> None:
                if stop.is_set():
                    serving.cancel()
                else:
                    stop.set()
                    log.info("draining; a second signal cuts off the open calls")

            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGTERM, signal.SIGINT):
                    with contextlib.suppress(NotImplementedError):  # Windows, where Ctrl-C then stops it at once.
                        loop.add_signal_handler(number, on_signal)
            with contextlib.suppress(asyncio.CancelledError):
                await serving

        asyncio.run(until_signalled())

    def main(self, argv: Sequence[str] | None = None) -> None:
        """A command line: `--export DIR`, or else `run` with a log on standard error."""
        pool = self._announcement.pool
        parser = argparse.ArgumentParser(description=f"Serves the pool `{pool}` to the server at $TENTER_SERVER.")
        parser.add_argument("--export", metavar="DIR", help="write its skills/ and schemas/ there, and exit")
        parser.add_argument("--verbose", action="store_true", help="also log each attach and drain")
        arguments = parser.parse_args(argv)
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        if arguments.verbose:
            log.setLevel(logging.INFO)
        try:
            if arguments.export is None:
                self.run()
            else:
                for file in self.export(arguments.export):
                    print(file)
        except (TenterError, ValueError, OSError) as error:
            sys.exit(f"the worker `{pool}` cannot go on: {error}")

    def _decorate(
        self, code: F | None, kind: str, name: str, read: Callable[..., tuple[Any, offers.Handler]], *settings: object
    ) -> F | Callable[[F], F]:
        def add(code: F) -> F:
            offer, handler = read(code, name or code.__name__, *settings)
            self._offer(kind, offer)
            self._handlers[kind, offer.name] = handler
            return code

        return add if code is None else add(code)

    def _offer(self, kind: str, offer: Any) -> None:
        group = getattr(self._announcement, f"{kind}s")
        if any(other.name == offer.name for other in group):
            raise ValueError(f"the worker already has a {kind} named `{offer.name}`")
        group.append(offer)
