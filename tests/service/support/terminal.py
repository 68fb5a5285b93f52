r"""Runs a command at a terminal, and types the next of the answers at each question.

python3 terminal.py '["y\n", "n\n"]' COMMAND...
"""

import json
import os
import pty
import re
import sys

# What ends the prompt for an approval, and what begins an agent's question.
QUESTION = re.compile(rb"\[y/N\]| asks:")

answers = json.loads(sys.argv[1])
shown = b""


def show(terminal: int) -> bytes:
    global shown
    more = os.read(terminal, 4096)
    asked_before = len(QUESTION.findall(shown))
    shown += more
    for answer in answers[asked_before : len(QUESTION.findall(shown))]:
        os.write(terminal, answer.encode())
    return more


sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[2:], show)))
