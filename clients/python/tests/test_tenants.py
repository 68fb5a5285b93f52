"""Usage, quotas, priority, and tokens that expire."""

import asyncio
import contextlib
import traceback
from datetime import datetime, timedelta, timezone

import pytest
from support import PACKAGE, events, until
from support.issuer import BRIEF, EXPIRED, LASTING, Issuer

import tenter
from tenter.testing import Server
from tenter.v1.tenants_pb2 import PRIORITY_BATCH, PRIORITY_UNSPECIFIED

TENANTS = PACKAGE.parent / "tenants"
ADA, BOB, AUDIT, WORKER = (f"{who}-0123456789abcdef" for who in ("ada", "bob", "audit", "worker"))


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def server(issuer):
    with Server(TENANTS, args=["--tokens", TENANTS / "tokens.yaml", *issuer.flags]) as server:
        yield server


@pytest.fixture
def attach(server, start_worker):
    return lambda **settings: start_worker(server.url, program="tenant_worker.py", **settings)


def ask(client, customer):
    return client.spawn("Go.", profile="quick", labels={"customer": customer}).result()


def test_the_caller_is_told_its_rights_and_scopes(server, issuer, connect):
    bob = connect(server.url, token=BOB).get_caller()
    assert (bob.principal, bob.profiles.names, dict(bob.labels)) == ("bob", ["quick"], {"customer": "shop"})
    assert "call" in bob.rights
    eve = connect(server.url, token=issuer.token(LASTING)).get_caller()
    assert (eve.principal, eve.HasField("expire_time")) == ("oidc:eve", True)


def test_usage_is_joined_from_its_pages_and_filtered(server, connect):
    ada, bob, audit = (connect(server.url, token=token) for token in (ADA, BOB, AUDIT))
    assert all(result.ok for result in (ask(ada, "a"), ask(ada, "b"), ask(bob, "shop")))

    usage = ada.get_usage(group_by=["label.customer"], page_size=1)
    assert usage == ada.get_usage(group_by=["label.customer"])
    assert (usage.total.runs, [row.group["label.customer"] for row in usage.rows]) == (2, ["a", "b"])
    assert usage.label_keys == ["customer"]
    assert {"a", "b"} <= {quota.value for quota in usage.quotas if quota.tokens.left == 0}

    later = datetime.now(timezone.utc) + timedelta(hours=2)
    for filters, runs in [
        ({"end_time": later}, 3),
        ({"end_time": later - timedelta(days=1)}, 0),
        ({"start_time": later}, 0),
        ({"principal": "bob"}, 1),
        ({"labels": {"customer": "a"}}, 1),
    ]:
        assert audit.get_usage(**filters).total.runs == runs, filters


def test_lists_are_filtered_by_principal(server, connect):
    ada, bob, audit = (connect(server.url, token=token) for token in (ADA, BOB, AUDIT))
    assert all(result.ok for result in (ask(ada, "a"), ask(bob, "shop")))
    assert [run.principal for run in audit.list_runs(principal="bob")] == ["bob"]
    for listing in (ada.list_runs, ada.list_pending):
        with pytest.raises(tenter.PermissionDenied, match="NOT_PERMITTED"):
            list(listing(principal="bob"))


def test_a_quota_is_raised_and_not_waited_for(server, attach, connect, tmp_path):
    asked = []
    client = connect(server.url, token=lambda: asked.append(1) or ADA)
    ask(client, "a")
    asked.clear()
    with pytest.raises(tenter.ResourceExhausted, match="QUOTA_EXCEEDED") as spent:
        ask(client, "a")
    assert (spent.value.retry_after > 0, len(asked)) == (True, 1)
    assert spent.value.metadata == {"per": "label.customer", "value": "a", "limit": "max_tokens", "window": "month"}

    attach(TENTER_TOKEN=WORKER)
    client.spawn("Go.", inputs={"gate": str(tmp_path / "never")})
    asked.clear()
    with pytest.raises(tenter.ResourceExhausted, match="QUOTA_EXCEEDED") as full:
        ask(client, "b")
    assert (full.value.retry_after, len(asked)) == (1, 1)
    assert full.value.metadata == {"per": "principal", "value": "ada", "limit": "max_live_runs"}


def test_a_run_has_its_priority_and_a_call_its_principal(server, attach, connect):
    attach(TENTER_TOKEN=WORKER)
    client = connect(server.url, token=ADA)
    chat = client.conversation("c1", priority="batch")
    results = [
        client.spawn("Go.", priority="batch").result(),
        chat.send("Go.").result(),
        chat.send("Go.", priority=None).result(),
    ]
    assert [result.output for result in results] == ["ada"] * 3
    priorities = [client.get_run(result.run_id).run.priority for result in results]
    assert priorities == [PRIORITY_BATCH, PRIORITY_BATCH, PRIORITY_UNSPECIFIED]


@pytest.mark.parametrize("cancel_on_disconnect", [False, True])
def test_a_stream_outlasts_its_tokens(server, issuer, attach, connect, tmp_path, cancel_on_disconnect):
    attach(TENTER_TOKEN=WORKER)
    gate, given = tmp_path / "gate", []

    def token():
        # More of them expire than may do so in a row.
        given.append(issuer.token(BRIEF if len(given) < 4 else LASTING))
        if len(given) == 5:
            gate.touch()
        return given[-1]

    client = connect(server.url, token=token)
    thread = client.spawn("Go.", inputs={"gate": str(gate)}, cancel_on_disconnect=cancel_on_disconnect)
    seen = events(thread)
    assert [event.seq for event in seen] == list(range(1, len(seen) + 1))
    assert thread.result().output == "oidc:eve"


def test_a_call_is_repeated_with_a_new_token_whatever_the_patience(server, issuer, connect):
    lives = iter([EXPIRED, LASTING] * 2)
    client = connect(server.url, token=lambda: issuer.token(next(lives)), patience=0)
    assert client.get_caller().principal == "oidc:eve"
    # The try that was refused cannot have deleted it.
    with pytest.raises(tenter.NotFound):
        client.conversation("none").delete()


def test_an_expired_token_that_is_not_replaced_is_raised_and_never_shown(server, issuer, connect):
    stale, asked = issuer.token(EXPIRED), []
    for token in (stale, lambda: asked.append(1) or stale):
        client = connect(server.url, token=token)
        for call in (client.get_caller, lambda client=client: client.spawn("Go.")):
            with pytest.raises(tenter.Unauthenticated, match="TOKEN_EXPIRED") as refused:
                call()
            connection = server.async_client(token=token)._transport.connection
            shown = [*traceback.format_exception(refused.value), repr(connection), repr(connection.bearer)]
            assert stale not in "".join(shown)
    assert len(asked) == 2 * 4


def test_a_fixed_token_ends_its_stream_but_not_the_run(server, issuer, attach, connect, tmp_path):
    attach(TENTER_TOKEN=WORKER)
    gate, lasting = tmp_path / "gate", connect(server.url, token=issuer.token(LASTING))
    thread = lasting.spawn("Go.", inputs={"gate": str(gate)})
    with pytest.raises(tenter.Unauthenticated, match="TOKEN_EXPIRED"):
        connect(server.url, token=issuer.token(BRIEF)).watch(thread.id).result()
    gate.touch()
    assert thread.result().ok


@pytest.mark.parametrize(
    ("bad", "kind"), [(TimeoutError(), TimeoutError), (None, TypeError), ("secret\nmore", ValueError)]
)
def test_a_thread_can_be_read_on_after_its_token_function_failed(server, connect, bad, kind):
    run_id, tokens = ask(connect(server.url, token=ADA), "a").run_id, [ADA, bad]

    def token():
        if isinstance(given := tokens.pop(), Exception):
            raise given
        return given

    thread = connect(server.url, token=token).watch(run_id)
    with pytest.raises(kind) as failed:
        thread.result()
    assert "secret" not in str(failed.value)
    assert thread.result().ok


def test_only_asyncio_takes_an_async_token_function(server):
    async def main():
        async with server.async_client(token=token) as client:
            thread = client.watch(run_id)
            with pytest.raises(TimeoutError):
                await thread.result(timeout=0)
            ready.set()
            return (await thread.result()).ok, (await client.get_caller()).principal

    async def token():
        await ready.wait()
        return ADA

    with server.client(token=ADA) as client:
        run_id, ready = ask(client, "a").run_id, asyncio.Event()
    assert asyncio.run(main()) == (True, "ada")
    with server.client(token=token) as client, pytest.raises(TypeError, match="async def"):
        client.get_caller()


def test_an_issuer_that_is_away_is_waited_for(connect):
    with Issuer() as issuer:
        issuer.is_down, asked = True, []

        def token():
            asked.append(1)
            issuer.is_down = len(asked) < 2
            return issuer.token(LASTING)

        with Server(TENANTS, args=issuer.flags) as server:
            with pytest.raises(tenter.Unavailable, match="ISSUER_UNAVAILABLE"):
                connect(server.url, token=issuer.token(LASTING), patience=0).get_caller()
            assert connect(server.url, token=token).get_caller().principal == "oidc:eve"


def test_a_worker_outlasts_its_tokens_and_a_function_that_fails(server, issuer, attach, tmp_path):
    file = tmp_path / "token"
    worker = attach(TOKEN_FILE=file)
    until(lambda: "cannot get a token" in worker.log)

    def renew(seconds):
        file.with_suffix(".new").write_text(issuer.token(seconds))
        file.with_suffix(".new").replace(file)

    until(lambda: renew(BRIEF) or worker.log.count("has expired") >= 4)
    renew(LASTING)
    # A call that an expiry cuts off fails, and the last brief token may still be in use.
    with server.client(token=ADA) as client:
        until(lambda: client.spawn("Go.").result().output == "ada")


def test_a_worker_whose_expired_token_is_not_replaced_exits(issuer, attach, tmp_path):
    stale = issuer.token(EXPIRED)
    (tmp_path / "token").write_text(stale)
    for worker in (attach(TENTER_TOKEN=stale), attach(TOKEN_FILE=tmp_path / "token")):
        assert worker.wait() == 1
        assert "TOKEN_EXPIRED" in worker.log
        assert stale not in worker.log


def test_an_answer_waits_for_room_to_wake_its_run(connect):
    def spawn(goal):
        """It gets in once the run before it sleeps."""
        with contextlib.suppress(tenter.ResourceExhausted):
            return hasty.spawn(goal, interactive=True)

    def token():
        asked.append(1)
        if len(asked) == 2:
            hasty.cancel(busy.id)
        return ""

    with Server(PACKAGE.parent / "crowded") as server, tenter.Client(server.url, patience=0) as hasty:
        *_, busy = [until(lambda goal=goal: spawn(goal)) for goal in ("Pick a colour.", "Pick a colour.", "Work.")]
        first, second = (pending.question.question_id for pending in hasty.list_pending())
        hasty.answer(first, "Red.")
        with pytest.raises(tenter.ResourceExhausted, match="TOO_MANY_RUNS"):
            hasty.answer(second, "Blue.")
        asked = []
        connect(server.url, token=token).answer(second, "Blue.")
        assert len(asked) >= 2
