"""From what a function returned to a call's output, held to the function's annotation."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from tenter import frames
from tenter.encoding import plain, to_json
from tenter.errors import Failure
from tenter.media import Media, encode_media
from tenter.v1.worker_service_pb2 import Data
from tenter.worker.arguments import adapter_for, alternatives, is_beyond_json
from tenter.worker.misfit import misfit


def to_data(value: object) -> Data:
    if isinstance(value, str):
        return Data(text=value)
    if frames.is_table_type(type(value)):
        return Data(frame=frames.to_frame(value))
    if isinstance(value, Media):
        return Data(media=encode_media(value))
    return Data(json=to_json(value))


class Returns:
    def __init__(self, name: str, annotation: Any) -> None:
        self._complaint = f"what `{name}` returned does not fit its annotation"
        self._adapter = adapter_for(annotation)
        self._may_be_beyond_json = any(is_beyond_json(kind) for kind in alternatives(annotation))

    def schema(self) -> dict[str, Any]:
        """Empty if it may be anything."""
        return {} if self._may_be_beyond_json else self._adapter.json_schema(mode="serialization")

    def fields(self) -> list[str]:
        schema = self.schema()
        # A model that refers to itself is described by a reference.
        schema = schema.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2], schema)
        return list(schema.get("properties", ()))

    def checked(self, value: object) -> Any:
        """A table or a `Media` as it is, and anything else as plain JSON values."""
        try:
            valid = self._adapter.validate_python(value)
            if is_beyond_json(type(valid)):
                return valid
            # Validation trusts a model's instance, so only this notices a field that was set after it was made.
            return self._adapter.dump_python(valid, mode="json", by_alias=True, warnings="error", fallback=plain)
        except ValidationError as error:
            raise misfit("spec", "result_schema", self._complaint, error) from None
        except PydanticSerializationError as error:
            raise Failure("spec", "result_schema", f"{self._complaint}: {error}") from None
