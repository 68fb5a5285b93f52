"""Images and PDFs, for clients and workers alike."""

from os import PathLike
from pathlib import Path

from typing_extensions import Self

from tenter.v1 import types_pb2 as pb


# It is no dataclass, since Pydantic would write one that is inside a list or a dict as JSON, and not refuse it.
class Media:
    """A PNG, JPEG, GIF, WebP or PDF file of at most 20 MiB. A model is shown it as such."""

    __slots__ = ("_data", "_media_type", "_name")

    def __init__(self, data: bytes, name: str = "", *, media_type: str = "") -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"Media takes bytes, not a {type(data).__name__}; Media.read(path) reads a file")
        self._data, self._name, self._media_type = bytes(data), name, media_type

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Reads a file, and keeps its name without the folders."""
        return cls(Path(path).read_bytes(), Path(path).name)

    @property
    def data(self) -> bytes:
        return self._data

    @property
    def name(self) -> str:
        """The file's name, if it has one."""
        return self._name

    @property
    def media_type(self) -> str:
        """Such as `image/png`. The server sets it from the bytes, so it is empty in one that you made."""
        return self._media_type

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Media):
            return NotImplemented
        return (self.media_type, self.name, self.data) == (other.media_type, other.name, other.data)

    def __hash__(self) -> int:
        return hash((self.media_type, self.name, self.data))

    def __repr__(self) -> str:
        return f"Media(<{len(self.data)} bytes>, name={self.name!r}, media_type={self.media_type!r})"


def encode_media(media: Media) -> pb.Media:
    return pb.Media(media_type=media.media_type, data=media.data, name=media.name)


def decode_media(*pieces: pb.Media) -> Media:
    return Media(b"".join(piece.data for piece in pieces), pieces[0].name, media_type=pieces[0].media_type)
