import pytest
from a2a.helpers import new_data_part, new_raw_part
from support.a2a_client import send


@pytest.mark.parametrize(
    ("part", "shown"),
    [
        (new_raw_part("Caisse gelée".encode(), "text/plain", "report.txt"), "Caisse gelée"),
        (new_raw_part(b"city,orders\nUppsala,47\n", "text/csv", "sales.csv"), "Uppsala"),
        (new_data_part({"order": "A-1002"}), "A-1002"),
    ],
    ids=["text file", "table", "data"],
)
async def test_the_model_sees_a_part_beside_the_text(tenter, agent, part, shown):
    task = await send(await agent("writer"), "Look at this.", part)
    assert tenter.run(task.id)["goal"] == "Look at this."
    assert shown in tenter.prompt(task.id)


async def test_the_model_sees_both_of_two_files_with_one_name(tenter, agent):
    files = [new_raw_part(text, "text/plain", "note.txt") for text in [b"Uppsala", b"Tampere"]]
    prompt = tenter.prompt((await send(await agent("writer"), "Compare these.", *files)).id)
    assert "Uppsala" in prompt
    assert "Tampere" in prompt


async def test_the_variables_in_a_messages_metadata_fill_the_instructions(tenter, agent):
    task = await send(await agent("writer"), metadata={"variables": {"reader": "a child"}})
    assert "Write for a child." in tenter.prompt(task.id)
