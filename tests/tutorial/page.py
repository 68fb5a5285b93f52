"""Reads the fenced blocks of a page, and compares real output with the output that the page shows."""

import re
from dataclasses import dataclass

FENCE = re.compile(r"^```(?P<info>[^\n]*)\n(?P<text>.*?)^```$", re.MULTILINE | re.DOTALL)

# What differs from one run to the next, and the text that stands for it on both sides of a comparison.
VARYING = [
    (r"[ \t]+", " "),
    (r"\b[0-9a-f]{32}\b", "ID"),
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME"),
    (r"\b\d+\.\d ?s\b", "SECONDS"),
    (r"127\.0\.0\.1:\d+", "ADDRESS"),
    (r"\b\d+ tokens\b(?<!\b0 tokens)", "TOKENS"),
    (r"(?<= ok )\d+ ", "TOKENS "),
]


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    # The rest of the info string: a file's path, or a word that says how the block is treated.
    tag: str
    text: str
    # The text between the previous block and this one.
    prose: str


def read_blocks(page: str) -> list[Block]:
    blocks = []
    previous_end = 0
    for fence in FENCE.finditer(page):
        language, _, tag = fence["info"].partition(" ")
        line = page.count("\n", 0, fence.start()) + 1
        blocks.append(Block(line, language, tag, fence["text"], page[previous_end : fence.start()]))
        previous_end = fence.end()
    return blocks


def normalise(output: str) -> list[str]:
    for pattern, replacement in VARYING:
        output = re.sub(pattern, replacement, output)
    return [line.strip() for line in output.strip().splitlines()]


def matches(shown: str, actual: str) -> bool:
    """Whether `actual` is all that `shown` says. `…` stands for any text, or alone on a line for any lines."""
    pattern = ""
    for line in normalise(shown):
        if line == "…":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(re.escape(part) for part in line.split("…")) + r"\n"
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in normalise(actual))) is not None
