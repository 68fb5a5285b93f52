"""A worker that takes and returns images and PDFs."""

from pathlib import Path
from typing import Any

from pictures import PDF, PNG

import tenter
from tenter import Media

worker = tenter.Worker("studio")
worker.add_skills(Path(__file__).parent / "media_skills")


@worker.tool
def draw() -> Media:
    """Draws a dot."""
    return Media(PNG, "dot.png")


@worker.function
def echo(file: Media) -> Media:
    return file


@worker.function
def describe(file: Any) -> list[Any]:
    return [file.media_type, file.name, len(file.data)]


@worker.function
def shout(file: str) -> str:
    return file.upper()


@worker.function
def forge() -> Media:
    return Media(b"plain words")


@worker.function
def bundle() -> Any:
    return [Media(PDF)]


@worker.component
def rename(file: Media) -> tenter.ComponentResult[dict[str, str]]:
    return tenter.ComponentResult({"was": file.name}, outputs={"renamed": Media(file.data, f"new-{file.name}")})


@worker.planner
def twice(request: tenter.PlanRequest) -> dict[str, Any]:
    [(name, file)] = request.inputs.items()
    assert isinstance(file, Media)
    steps = [
        {"id": "a", "component": "rename", "inputs": {"file": f"$inputs.{name}"}},
        {"id": "b", "component": "rename", "inputs": {"file": "a.renamed"}},
    ]
    return {"objective": request.goal, "steps": steps}


if __name__ == "__main__":
    worker.main()
