"""From a call's data to a function's arguments, as its signature asks for them."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from tenter import frames
from tenter.errors import Failure
from tenter.media import Media, decode_media
from tenter.v1.worker_service_pb2 import Data, NamedData
from tenter.worker.call import Call
from tenter.worker.misfit import misfit

Parameter = inspect.Parameter


class Signature:
    """A function's parameters, with annotations resolved and those of the type `Call` set apart."""

    def __init__(self, function: Callable[..., Any]) -> None:
        hints = get_type_hints(function, include_extras=True)
        self.returns: Any = hints.get("return", Any)
        self.takes_call: list[str] = []
        self.parameters: dict[str, Parameter] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL):
                raise TypeError(f"arguments are passed by name, so `{parameter}` of {function.__name__} cannot be set")
            if hints.get(name) is Call:
                self.takes_call.append(name)
            else:
                self.parameters[name] = parameter.replace(annotation=hints.get(name, Any))


def alternatives(annotation: Any) -> list[Any]:
    """The bare types in a union: `Annotated[list[int], ...] | None` has `list` and `NoneType`."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return alternatives(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [bare for member in get_args(annotation) for bare in alternatives(member)]
    return [origin or annotation]


def to_native(data: Data) -> Any:
    match data.WhichOneof("kind"):
        case "text":
            return data.text
        case "json":
            return json.loads(data.json)
        case "frame":
            return frames.to_native(data.frame)
        case "media":
            return decode_media(data.media)
        case _:
            return None


class _Input:
    """Reads one input as its parameter's annotation says."""

    def __init__(self, annotation: Any) -> None:
        kinds = alternatives(annotation)
        self._takes_anything = Any in kinds or object in kinds
        self._takes_dataframe = any(frames.is_table_type(kind, "DataFrame") for kind in kinds)
        self._takes_series = any(frames.is_table_type(kind, "Series") for kind in kinds)
        self._keeps_offsets = any(mark is frames.KEEP_OFFSETS for mark in get_args(annotation))
        self._adapter: TypeAdapter[Any] = adapter_for(annotation)

    def read(self, name: str, data: Data) -> Any:
        try:
            if self._takes_anything:
                return to_native(data)
            if data.HasField("json"):
                # Pydantic cannot tell JSON from a DataFrame without parsing it first.
                if self._takes_dataframe or self._takes_series:
                    return self._adapter.validate_python(json.loads(data.json))
                return self._adapter.validate_json(data.json)
            if data.HasField("media"):
                return self._adapter.validate_python(decode_media(data.media))
            if not data.HasField("frame"):
                return self._adapter.validate_python(data.text)
            if self._takes_series and len(data.frame.columns) == 1:
                return frames.to_dataframe(data.frame).iloc[:, 0]
            if self._takes_dataframe:
                return frames.to_dataframe(data.frame, keep_offsets=self._keeps_offsets)
            return self._adapter.validate_python(frames.to_columns(data.frame))
        except ValidationError as error:
            raise misfit("data", "bad_input", "an input does not fit", error, name) from None


def is_beyond_json(kind: object) -> bool:
    """Whether values of this class travel as a table or as media."""
    return frames.is_table_type(kind) or (isinstance(kind, type) and issubclass(kind, Media))


def adapter_for(annotation: Any) -> TypeAdapter[Any]:
    """Pydantic has no schema for a table or for media, so it is only asked to check the class."""
    if any(is_beyond_json(kind) for kind in alternatives(annotation)):
        return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
    return TypeAdapter(annotation)


class Inputs:
    """Binds named inputs to parameters. `**rest` gets those that no other parameter took."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self._parameters = [(parameter, _Input(parameter.annotation)) for parameter in parameters.values()]

    def bind(self, inputs: Sequence[NamedData]) -> dict[str, Any]:
        given = {one.name: one.data for one in inputs}
        arguments: dict[str, Any] = {}
        taken: set[str] = set()
        for parameter, reader in self._parameters:
            if parameter.kind is Parameter.VAR_KEYWORD:
                arguments |= {key: reader.read(key, data) for key, data in given.items() if key not in taken}
            elif key := _key_for(parameter.name, given):
                arguments[parameter.name] = reader.read(key, given[key])
                taken.add(key)
            elif parameter.default is Parameter.empty:
                there = ", ".join(f"`{key}`" for key in given) or "none"
                raise Failure("data", "missing_input", f"there is no input `{parameter.name}`; it was given {there}")
        return arguments


def _key_for(name: str, given: Mapping[str, Data]) -> str | None:
    """A blackboard key is seldom an identifier, so `lead/writer.first-draft` also answers to `first_draft`."""
    if name in given:
        return name
    keys = [key for key in given if key.replace("/", ".").rpartition(".")[2].replace("-", "_") == name]
    if len(keys) > 1:
        raise Failure("data", "ambiguous_input", f"`{name}` could be any of the inputs {', '.join(keys)}")
    return keys[0] if keys else None


def model_of(name: str, parameters: Mapping[str, Parameter]) -> type[BaseModel]:
    """The parameters as one model. Their names are aliases, since `json` or `schema` cannot name a field."""
    fields: dict[str, Any] = {}
    for parameter in parameters.values():
        if parameter.kind is Parameter.VAR_KEYWORD:
            raise TypeError(f"a model must be told each argument of `{name}`, so it cannot take `**{parameter.name}`")
        default = ... if parameter.default is Parameter.empty else parameter.default
        fields[f"argument_{parameter.name}"] = (Annotated[parameter.annotation, Field(alias=parameter.name)], default)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


def read_params(model: type[BaseModel], text: str) -> BaseModel:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise misfit("params", "invalid_params", "the parameters are not valid", error) from None
