"""Native values to and from `tenter.v1.Value`."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tenter import frames
from tenter.encoding import to_json
from tenter.media import Media, decode_media, encode_media
from tenter.v1 import types_pb2 as pb

if TYPE_CHECKING:
    import pandas as pd

TableFormat = Literal["csv", "tsv", "xlsx", "parquet"]
_FORMATS: dict[TableFormat, pb.TableFormat.ValueType] = {
    "csv": pb.TABLE_FORMAT_CSV,
    "tsv": pb.TABLE_FORMAT_TSV,
    "xlsx": pb.TABLE_FORMAT_XLSX,
    "parquet": pb.TABLE_FORMAT_PARQUET,
}
_FORMAT_NAMES = {number: name for name, number in _FORMATS.items()}
# Images that no model takes are among them, since the server's refusal says more than an error in decoding text.
_MEDIA_SUFFIXES = {"png", "jpg", "jpeg", "gif", "webp", "pdf", "avif", "bmp", "heic", "tif", "tiff"}


@dataclass(frozen=True)
class Table:
    """A table file, as it was saved."""

    format: TableFormat
    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if self.format not in _FORMATS:
            raise ValueError(f"a table's format is one of {', '.join(_FORMATS)}, not {self.format!r}")

    def to_pandas(self, **options: Any) -> "pd.DataFrame":
        """Reads it with pandas, whose reader gets `options`, such as `sep=";"`.

        A table that a worker made is in Parquet, for which pandas needs pyarrow.
        """
        import pandas as pd

        readers = {"csv": "read_csv", "tsv": "read_table", "xlsx": "read_excel", "parquet": "read_parquet"}
        frame: pd.DataFrame = getattr(pd, readers[self.format])(io.BytesIO(self.data), **options)
        return frame


def to_value(native: object) -> pb.Value:
    if isinstance(native, pb.Value):
        return native
    if isinstance(native, pb.Reference):
        return pb.Value(reference=native)
    if isinstance(native, str):
        return pb.Value(text=native)
    if isinstance(native, PathLike):
        return _of_file(Path(native))
    if isinstance(native, Table):
        return pb.Value(table=pb.Table(format=_FORMATS[native.format], data=native.data))
    if isinstance(native, Media):
        return pb.Value(media=encode_media(native))
    if frames.is_table_type(type(native)):
        return to_value(Table("csv", frames.as_dataframe(native).to_csv(index=False).encode()))
    if isinstance(native, bytes | bytearray):
        raise TypeError("bytes are no value: decode them, or wrap a file as Table(format, data) or Media(data)")
    return pb.Value(json=to_json(native))


def _of_file(path: Path) -> pb.Value:
    """By its suffix, as the command line's `--input` does."""
    suffix = path.suffix.lower().removeprefix(".")
    if suffix in _FORMATS:
        return to_value(Table(suffix, path.read_bytes()))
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
            return Table(_FORMAT_NAMES[pieces[0].table.format], b"".join(piece.table.data for piece in pieces))
        case "media":
            return decode_media(*(piece.media for piece in pieces))
        case _:
            return None
