r"""Runs a command at a terminal, and types the next of the answers at each question.

python3 terminal.py '["y\n", "n\n"]' COMMAND...
"""

import json
import os
import pty
import sys

answers = json.loads(sys.argv[1])
shown = b""


def show(terminal: int) -> bytes:
    global shown
    more = os.read(terminal, 4096)
    asked_before = shown.count(b"[y/N]")
    shown += more
    for answer in answers[asked_before : shown.count(b"[y/N]")]:
        os.write(terminal, answer.encode())
    return more


sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[2:], show)))
