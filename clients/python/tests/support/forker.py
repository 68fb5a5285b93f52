"""`forker.py URL PARENT CHILD` gets into the state PARENT, forks, does CHILD there, and prints how both fared."""

import asyncio
import contextlib
import signal
import sys
import threading
from os import fork, waitpid

import tenter
from support import GIVE_UP_S

url, parent, child = sys.argv[1:]
# With no patience, a stream that the fork closes must not count as a lost connection.
client = tenter.Client(url, patience=0)
loop = asyncio.new_event_loop()
thread = waiting = None


async def count(client):
    async with client:
        return (await (await client.spawn("Count.")).result()).outcome


def stalled(**options):
    return client.spawn("Wait.", profile="stalled", **options)


match parent:
    case "used":
        client.spawn("Count.").result()
    case "used_asyncio":
        closed = tenter.AsyncClient(url)
        asyncio.run(count(closed))
    case "holding":
        thread = stalled()
    case "timed_out":
        thread = stalled()
        with contextlib.suppress(TimeoutError):
            thread.result(timeout=0.2)
    case "reading":
        thread = stalled()
        waiting = threading.Thread(target=thread.result)
        waiting.start()
    case "attending":
        thread = stalled(on_question=input)
    case "tied":
        thread = stalled(cancel_on_disconnect=True)
    case "streaming":
        thread = client.conversation(f"{parent}-{child}", profile="stalled").send("Wait.")
    case "holding_asyncio":
        held = loop.run_until_complete(tenter.AsyncClient(url).spawn("Wait.", profile="stalled"))


def act():
    match child:
        case "new":
            return tenter.Client(url).spawn("Count.").result().outcome
        case "new_asyncio":
            return asyncio.run(count(tenter.AsyncClient(url)))
        case "inherited":
            return client.spawn("Count.").result().outcome
        case "handle":
            threading.Thread(target=thread.cancel).start()
            return thread.result().outcome
        case "wait":
            return thread.result().outcome
        case "close":
            thread.close()
            client.close()
            return "closed"


pid = fork()
signal.alarm(GIVE_UP_S // 3 if pid == 0 else GIVE_UP_S)
if pid == 0:
    try:
        print(act())
    except RuntimeError as error:
        print(error)
    sys.exit()

print("exit", waitpid(pid, 0)[1])
print(client.spawn("Count.").result().outcome)
if thread:
    thread.cancel("by the parent")
    if waiting:
        waiting.join()
    print(thread.result().error.message)
