"""Starts the support desk, and holds one conversation with it."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import tenter
from tenter.testing import serve

HERE = Path(__file__).parent
CUSTOMER = "C-1042"
APPROVER = "duty manager"

# What is typed when the replies are scripted, since those fit only these lines.
TYPED = [
    "I was charged twice for shipping on order 1001.",
    f"The lamp from order 1002 flickers. /photo {HERE / 'lamp.png'}",
    "Yes",
    "Then please refund the lamp.",
    "240",
]


class Terminal:
    """The customer and the approver, who share one keyboard here."""

    def __init__(self, typed: Iterator[str] | None) -> None:
        self._typed = typed

    def read(self, prompt: str) -> str:
        if self._typed is None:
            return input(prompt).strip()
        line = next(self._typed, "")
        print(prompt + line if line else "")
        return line

    def answer(self, question: tenter.Question) -> str:
        options = f" ({' / '.join(question.options)})" if question.options else ""
        return self.read(f"\n[question] {question.text}{options} ") or "The customer did not say."

    def decide(self, approval: tenter.Approval) -> tenter.Allow | tenter.Deny:
        line = self.read(f"\n[approval] {approval.tool} {json.dumps(approval.arguments)} (y / n / another amount) ")
        if line == "y":
            return tenter.Allow(approver=APPROVER)
        if line.replace(".", "", 1).isdecimal() and float(line) > 0:
            return tenter.Allow(arguments=approval.arguments | {"amount": float(line)}, approver=APPROVER)
        return tenter.Deny("The duty manager declined it.", approver=APPROVER)


def converse(client: tenter.Client, terminal: Terminal) -> None:
    chat = client.conversation(
        "support",
        variables={"customer": CUSTOMER, "plan": "plus"},
        labels={"customer": CUSTOMER},
        on_question=terminal.answer,
        on_approval=terminal.decide,
    )
    while line := terminal.read("> "):
        text, _, photo = (part.strip() for part in line.partition("/photo "))
        try:
            reply = chat.send(text or "Here is a photo.", inputs={"photo": tenter.Media.read(photo)} if photo else None)
        except (OSError, tenter.InvalidArgument) as error:
            print(f"That was not sent: {error}\n")
            continue
        for piece in reply:
            print(piece, end="", flush=True)
        print("\n")
        if failure := reply.result().error:
            sys.exit(f"The desk failed: {failure}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a real model to talk to yourself, such as openai/NAME")
    model = parser.parse_args().model
    flags = ["--model", model] if model else ["--script", str(HERE / "replies.yaml")]
    with serve(HERE, workers=[[sys.executable, HERE / "worker.py"]], args=flags) as client:
        try:
            converse(client, Terminal(None if model else iter(TYPED)))
        except (EOFError, KeyboardInterrupt):
            print()


if __name__ == "__main__":
    main()
