"""Orders of deltas that a real server does not give on demand."""

import pytest

from tenter import Delta
from tenter.client.answer_text import AnswerText


def given(deltas, whole):
    """Each of `deltas` is an attempt, an offset and a text."""
    text = AnswerText()
    text.begin(3)
    pieces = [text.add(Delta(call=3, attempt=attempt, offset=offset, text=piece)) for attempt, offset, piece in deltas]
    return [piece for piece in (*pieces, text.end(whole), text.finish(whole.strip(), is_json=False)) if piece]


@pytest.mark.parametrize(
    ("deltas", "whole", "pieces"),
    [
        pytest.param([(1, 0, "é "), (1, 5, "c "), (1, 7, "d")], "é b c d", ["é ", "b c d"], id="gap"),
        pytest.param([(1, 0, "é "), (1, 0, "é b "), (1, 3, "b ")], "é b c", ["é ", "b ", "c"], id="overlap"),
        pytest.param([(1, 0, "a b "), (2, 0, "a "), (2, 2, "b c")], "a b c", ["a b ", "c"], id="same again"),
        pytest.param([(2, 0, "a "), (1, 2, "x ")], "a b", ["a ", "b"], id="late"),
        pytest.param([(1, 0, "Hi. It is"), (2, 0, "Hi. It was")], "Hi. It was so", ["Hi. It is", "\n\nIt was", " so"]),
        pytest.param([(1, 0, "好\uff01是")], "好\uff01不", ["好\uff01是", "\n\n不"], id="full-width mark"),
        pytest.param([(1, 0, "Yes"), (2, 2, "t so")], "Not so", ["Yes", "\n\nNot so"], id="retry unseen"),
        pytest.param([(1, 0, "Yes. And")], "Yes.", ["Yes. And"], id="shorter retry"),
        pytest.param([(1, 0, "\n<"), (1, 2, "b>a")], "\n<b>a\n", ["<b>a", "\n"], id="no reasoning"),
    ],
)
def test_each_part_is_given_once(deltas, whole, pieces):
    assert given(deltas, whole) == pieces


def test_an_answer_after_reasoning_with_no_opening_tag_is_not_given_again():
    text = AnswerText()
    text.begin(3)
    assert text.end("Hm.\n</think>\n\nYes.").endswith("Yes.")
    assert text.finish("Yes.", is_json=False) == ""


def test_an_output_that_was_not_streamed_comes_last():
    text = AnswerText()
    text.begin(3)
    assert text.end("Not yes.") + text.finish("yes.", is_json=False) == "Not yes.\n\nyes."
