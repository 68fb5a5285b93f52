"""What a caller's type checker infers. `lint` checks this file, and nothing runs it."""

from typing import Any

from pydantic import BaseModel
from typing_extensions import assert_type

import tenter


class Verdict(BaseModel):
    serious: bool


def blocking(client: tenter.Client) -> None:
    thread: tenter.Thread = client.spawn("Go.", profile="judge")
    assert_type(thread.result().output, Any)
    assert_type(client.spawn("Go.").result().output, Any)
    assert_type(client.watch("id").result().output, Any)
    assert_type(client.spawn("Go.", output_type=Verdict).result().output, Verdict | None)
    assert_type(client.spawn("Go.", output_type=list[int]).cancel().output, list[int] | None)
    assert_type(client.fork("id", 5, steers={"lead": "Stop."}).result().output, Any)
    assert_type(client.fork("id", 5, steers="Stop.", output_type=Verdict).result().output, Verdict | None)
    assert_type(client.rerun("id", output_type=Verdict).fork(5).rerun(live_tools=True).result().output, Verdict | None)
    client.rerun("id", steers="Stop.")  # type: ignore[call-overload]
    chat = client.conversation("c1", on_question=lambda question: question.options[0], on_approval=lambda _: True)
    assert_type(next(chat.send("Go.")), str)
    assert_type(chat.send("Go.").run_id(), str)
    assert_type(chat.send("Go.", output_type=Verdict).result().output, Verdict | None)
    chat.send("Go.", on_command_output=lambda piece: len(piece.data))
    chat.send("Go.", priority="batch")
    assert_type(tenter.Client(token=lambda: "jwt").get_usage(group_by=["day"]).total.runs, int)
    assert_type(next(thread), tenter.Event | tenter.Delta)
    assert_type(next(client.watch_runs(state="ended")).run_id, str)
    client.watch_runs(page_size=1)  # type: ignore[call-arg]
    chat.send("Go.", when_busy="wait")  # type: ignore[call-overload]


async def with_asyncio(client: tenter.AsyncClient) -> None:
    async def deny(approval: tenter.Approval) -> tenter.Deny:
        return tenter.Deny(approval.tool)

    thread = await client.spawn("Go.", output_type=Verdict, on_approval=deny)
    assert_type((await thread.result()).output, Verdict | None)
    assert_type(await thread.fork(5, steers=[("lead", "Stop.")]), tenter.AsyncThread[Verdict | None])
    assert_type(await client.rerun("id", output_type=Verdict), tenter.AsyncThread[Verdict | None])
    assert_type(await client.watch_runs(labels={"team": 7}), tenter.AsyncRunChanges)
    chat = client.conversation("c1")
    assert_type((await chat.send("Go.")).output, Any)
    assert_type((await chat.send("Go.", output_type=Verdict)).output, Verdict | None)
