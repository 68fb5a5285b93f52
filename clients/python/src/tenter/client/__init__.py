"""The clients of `tenter.v1.AgentService`.

All logic is written once, as coroutines. `AsyncClient` is built up in four layers: `requester` repeats and pages calls,
`queries` reads, `commands` acts on runs, and `core` starts and follows threads. A `feed` resumes a thread's stream, and
`values` and `options` convert arguments.

`blocking` runs the same coroutines over a `transport` that blocks instead of suspending. Both kinds of transport read
`streams` up to a `deadline`, and the blocking `channel` hangs up before `os.fork`.

A `conversation` sends messages, and each `reply` streams its `answer_text`. A `responder` calls the `callbacks`.
"""

from tenter.client.blocking import Client, Conversation, Reply, RunChanges, Thread
from tenter.client.callbacks import Allow, Approval, Deny, Question
from tenter.client.conversation import AsyncConversation
from tenter.client.core import AsyncClient
from tenter.client.options import Policy
from tenter.client.reply import AsyncReply
from tenter.client.result import Result
from tenter.client.run_changes import AsyncRunChanges
from tenter.client.table import Table
from tenter.client.thread import AsyncThread

__all__ = [
    "Allow",
    "Approval",
    "AsyncClient",
    "AsyncConversation",
    "AsyncReply",
    "AsyncRunChanges",
    "AsyncThread",
    "Client",
    "Conversation",
    "Deny",
    "Policy",
    "Question",
    "Reply",
    "Result",
    "RunChanges",
    "Table",
    "Thread",
]
