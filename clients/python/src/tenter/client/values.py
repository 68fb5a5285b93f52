"""Native values to and from `tenter.v1.Value`."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError

from tenter import frames
from tenter.client.table import FORMATS, Table, decode_table, encode_table
from tenter.client.table_from_pandas import to_table
from tenter.encoding import to_json
from tenter.fields import build, mapped
from tenter.media import Media, decode_media, encode_media
from tenter.v1 import types_pb2 as pb

# Images that no model takes are among them, since the server's refusal says more than an error in decoding text.
_MEDIA_SUFFIXES = {"png", "jpg", "jpeg", "gif", "webp", "pdf", "avif", "bmp", "heic", "tif", "tiff"}


def to_inputs(inputs: Mapping[str, Any] | None) -> dict[str, pb.Value]:
    values = {}
    for name, native in mapped("inputs", inputs).items():
        try:
            values[name] = to_value(native)
        except PydanticSerializationError as error:
            raise PydanticSerializationError(f"`inputs[{name!r}]`: {error}") from None
        except (TypeError, ValueError) as error:
            # The error keeps its class, since a caller may catch a subclass. One of decoding words itself.
            if not isinstance(error, UnicodeError):
                error.args = (f"`inputs[{name!r}]`: {error}",)
            raise
    return values


def to_value(native: object) -> pb.Value:
    if isinstance(native, pb.Value):
        return native
    if isinstance(native, pb.Reference):
        return pb.Value(reference=native)
    if isinstance(native, str):
        return build(pb.Value, text=native)
    if isinstance(native, PathLike):
        return _of_file(Path(native))
    if isinstance(native, Table):
        return pb.Value(table=encode_table(native))
    if isinstance(native, Media):
        return pb.Value(media=encode_media(native))
    if frames.is_table_type(type(native)):
        return to_value(to_table(frames.as_dataframe(native)))
    if isinstance(native, bytes | bytearray):
        raise TypeError("bytes are no value: decode them, or wrap a file as Table(format, data) or Media(data)")
    return pb.Value(json=to_json(native))


def _of_file(path: Path) -> pb.Value:
    """By its suffix, as the command line's `--input` does."""
    suffix = path.suffix.lower().removeprefix(".")
    if suffix in FORMATS:
        return to_value(Table.read(path))
    if suffix in _MEDIA_SUFFIXES:
        return to_value(Media.read(path))
    if suffix in ("xls", "ods"):
        raise ValueError(f"{path} cannot be read: save it as .xlsx or .csv")
    text = path.read_text("utf-8-sig")
    if suffix in ("jsonl", "ndjson"):
        return pb.Value(json=to_json([json.loads(line) for line in text.split("\n") if line.strip()]))
    return pb.Value(json=text) if suffix == "json" else pb.Value(text=text)


def text_of(pieces: Sequence[pb.Value]) -> str:
    """Text or JSON as it was written, and nothing of any other value."""
    return "".join(piece.text or piece.json for piece in pieces)


def from_pieces(pieces: Sequence[pb.Value]) -> Any:
    """Text as `str`, JSON parsed, a `Table`, a `Media`, or `None` for no value."""
    match pieces[0].WhichOneof("kind") if pieces else None:
        case "text":
            return "".join(piece.text for piece in pieces)
        case "json":
            return json.loads("".join(piece.json for piece in pieces))
        case "table":
            return decode_table(*(piece.table for piece in pieces))
        case "media":
            return decode_media(*(piece.media for piece in pieces))
        case _:
            return None
