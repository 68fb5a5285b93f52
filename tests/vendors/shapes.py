"""Compares JSON with an SDK's type.

Pydantic is too lenient for this: the SDKs' models keep unknown fields, an `Iterable` is checked only when it is read,
and Google's enums take any word. It also reports a fault once for each member of a union.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Required, Union, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

BASE64 = re.compile(r"[A-Za-z0-9+/_-]*")
SCALARS: dict[type, list[type]] = {
    str: [str],
    int: [int],
    float: [int, float],
    bool: [bool],
    NoneType: [NoneType],
    datetime: [str],
}


class Field(NamedTuple):
    type: Any
    required: bool = False


# Amendments to the SDKs' types, by type and field. apis.py fills this in and gives the reasons.
AMENDED: dict[Any, dict[str, Field]] = {}


def is_required(hint: Any) -> bool:
    origin: Any = get_origin(hint)
    return origin is Required


@cache
def fields(kind: Any) -> dict[str, Field] | None:
    """The fields of an object type by their names on the wire, or None for any other type."""
    if is_typeddict(kind):
        hints = get_type_hints(kind, include_extras=True)
        own = {name: Field(hint, is_required(hint)) for name, hint in hints.items()}
    elif isinstance(kind, type) and issubclass(kind, BaseModel) and kind is not BaseModel:
        kind.model_rebuild()
        # Google's models make every field optional, and say only in its description that one is required.
        own = {
            field.alias or name: Field(
                field.annotation, field.is_required() or (field.description or "").startswith("Required.")
            )
            for name, field in kind.model_fields.items()
        }
    else:
        return None
    return own | AMENDED.get(kind, {})


@cache
def members(kind: Any) -> list[Any]:
    """The types that `kind` allows, with no union, alias or annotation around them."""
    if isinstance(kind, TypeAliasType):
        return members(kind.__value__)
    if get_origin(kind) in (Annotated, Required):
        return members(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [member for argument in get_args(kind) for member in members(argument)]
    return [kind]


@cache
def tags(kind: Any) -> dict[str, tuple[Any, ...]]:
    """The values of `type` and `role` that tell an object type from the others in a union."""
    known = fields(kind) or {}
    found = {name: members(known[name].type) for name in ("type", "role") if name in known}
    return {name: get_args(kinds[0]) for name, kinds in found.items() if get_origin(kinds[0]) is Literal}


def resembles(value: Any, kind: Any) -> bool:
    """Whether `value` is a `kind` on the outside, whatever it holds."""
    if kind in SCALARS:
        return type(value) in SCALARS[kind]
    if fields(kind) is not None:
        return isinstance(value, dict) and all(value[tag] in words for tag, words in tags(kind).items() if tag in value)
    if kind is bytes:
        return isinstance(value, str) and bool(BASE64.fullmatch(bare := value.rstrip("="))) and len(bare) % 4 != 1
    origin = get_origin(kind) or kind
    if origin is Literal:
        return any(value == word and type(value) is type(word) for word in get_args(kind))
    if origin in (Any, object):
        return True
    if issubclass(origin, Enum):
        return isinstance(value, str) and value.upper() in origin.__members__
    if issubclass(origin, Mapping):
        return isinstance(value, dict)
    return isinstance(value, list) and (issubclass(list, origin) or origin.__name__ == "SequenceNotStr")


def faults(value: Any, kind: Any, path: str) -> list[str]:
    """What keeps `value` from being a `kind`. In a union, the member that comes closest is the judge."""
    tries = []
    for member in members(kind):
        if resembles(value, member):
            tries.append(list(faults_within(value, member, path)))
            if not tries[-1]:
                break
    if tries:
        return min(tries, key=len)
    if isinstance(value, dict):
        value = {tag: value[tag] for tag in ("type", "role") if tag in value} or "an object"
    return [f"{path}: cannot be {'a list' if isinstance(value, list) else repr(value)[:60]}"]


def faults_within(value: Any, kind: Any, path: str) -> Iterator[str]:
    # A path has no indexes, so that the same fault in many messages counts as one.
    if (known := fields(kind)) is not None:
        path += f"<{value['type']}>" if "type" in value and "type" in tags(kind) else ""
        for name, field in known.items():
            if field.required and name not in value:
                yield f"{path}.{name}: missing"
        for name, item in value.items():
            yield from (
                faults(item, known[name].type, f"{path}.{name}") if name in known else [f"{path}.{name}: unknown"]
            )
    elif isinstance(value, list | dict) and get_args(kind):
        for item in value.values() if isinstance(value, dict) else value:
            yield from faults(item, get_args(kind)[-1], f"{path}[]")
