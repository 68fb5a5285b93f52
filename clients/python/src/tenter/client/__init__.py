"""The clients of `tenter.v1.AgentService`.

All logic is written once, as coroutines: `core` has the calls, `feed` the resuming of streams, and `values` and
`options` the conversions. `blocking` runs the same coroutines over a `transport` that blocks instead of suspending.
Both read `streams` up to a `deadline`, and the blocking `channel` hangs up for a fork.
A `conversation` sends messages, and each `reply` streams its `user_text`. An `attendant` serves the `callbacks`.
"""

from tenter.client.blocking import Client, Conversation, Reply, RunChanges, Thread
from tenter.client.callbacks import Allow, Approval, Deny, Question
from tenter.client.conversation import AsyncConversation
from tenter.client.core import AsyncClient
from tenter.client.options import Policy
from tenter.client.reply import AsyncReply
from tenter.client.run_changes import AsyncRunChanges
from tenter.client.table import Table
from tenter.client.thread import AsyncThread, Result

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
