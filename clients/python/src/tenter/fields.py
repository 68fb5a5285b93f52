"""Builds messages from a caller's arguments. Protobuf's own errors say neither which is wrong nor what would do."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, TypeVar
from uuid import UUID

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

M = TypeVar("M", bound=Message)

_WANTED = {
    FieldDescriptor.TYPE_STRING: "text",
    FieldDescriptor.TYPE_BYTES: "bytes",
    FieldDescriptor.TYPE_BOOL: "True or False",
    FieldDescriptor.TYPE_DOUBLE: "a number",
    FieldDescriptor.TYPE_UINT32: "a whole number from 0, of 32 bits",
    FieldDescriptor.TYPE_UINT64: "a whole number from 0, of 64 bits",
}


def build(kind: type[M], /, **arguments: Any) -> M:
    """As `kind(**arguments)`, but a number or a UUID may stand for text, and an error names its argument."""
    try:
        return kind(**arguments)
    except (TypeError, ValueError, AttributeError):
        pass
    return kind(**_fields("", kind.DESCRIPTOR, arguments))


def listed(name: str, items: Iterable[Any] | None) -> list[Any]:
    """Refuses a lone string, which would pass for a list of its letters."""
    if isinstance(items, str):
        raise TypeError(f"`{name}` takes a list, such as [{items!r}]")
    if not isinstance(items, Iterable | None):
        raise mistaken(name, "a list", items)
    return [] if items is None else list(items)


def mapped(name: str, items: Mapping[Any, Any] | None) -> dict[Any, Any]:
    if not hasattr(items, "items") and items:
        raise mistaken(name, "a dict", items)
    return dict(items.items()) if items else {}


def text(name: str, value: object) -> str:
    # `True` has no one spelling, and NaN is how pandas says that there is no value.
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number or isinstance(value, str | UUID)):
        raise mistaken(name, "text", value)
    spelt = value if isinstance(value, str) else str(value)
    try:
        spelt.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"`{name}` takes text that UTF-8 can encode, unlike its character {error.start}") from None
    return spelt


def mistaken(name: str, wanted: str, value: object) -> TypeError:
    shown = repr(value) if isinstance(value, Real | None) else f"a {type(value).__name__}"
    return TypeError(f"`{name}` takes {wanted}, not {shown}")


def _fields(parent: str, descriptor: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    known = descriptor.fields_by_name
    if unknown := [name for name in arguments if name not in known]:
        raise ValueError(f"`{parent}` has no `{unknown[0]}`; it has {', '.join(known)}")
    prefix = f"{parent}." if parent else ""
    return {name: _field(prefix + name, known[name], value) for name, value in arguments.items() if value is not None}


def _field(name: str, field: Any, value: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        of_key, of_value = field.message_type.fields
        return {
            _single(f"{name}.keys()", of_key, key): _single(f"{name}[{key!r}]", of_value, item)
            for key, item in mapped(name, value).items()
        }
    if field.is_repeated:
        return [_single(f"{name}[{i}]", field, item) for i, item in enumerate(listed(name, value))]
    return _single(name, field, value)


def _single(name: str, field: Any, value: Any) -> Any:
    if field.type == FieldDescriptor.TYPE_STRING:
        return text(name, value)
    if field.message_type:
        if isinstance(value, Mapping):
            return _fields(name, field.message_type, value)
        if not isinstance(value, GetMessageClass(field.message_type)):
            raise mistaken(name, f"a {field.message_type.name}", value)
        return value
    try:
        GetMessageClass(field.containing_type)(**{field.name: value})
    except (TypeError, ValueError) as error:
        mistake = mistaken(name, _WANTED.get(field.type, "another value"), value)
        raise (ValueError(*mistake.args) if isinstance(error, ValueError) else mistake) from None
    return value
