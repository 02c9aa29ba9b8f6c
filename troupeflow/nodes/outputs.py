"""An `output=` of any type that Pydantic validates, as the class that a model is asked for."""

import contextlib
import json
import re
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, PydanticUserError, RootModel, ValidationError

from troupeflow.engine.result import Result, storable
from troupeflow.models.objects import read_json, read_object
from troupeflow.state.errors import OutputError, UsageError, faults_of
from troupeflow.state.values import as_text, pinned

T = TypeVar("T")

_AROUND_A_VALUE = re.compile(r"(?s)^.*</think>|```\w*")


class Value(RootModel[T], Generic[T]):
    pass


def output_class(output: Any) -> type[BaseModel] | None:
    if output in (None, str) or (isinstance(output, type) and issubclass(output, BaseModel)):
        return None if output is str else output
    try:
        if not isinstance(output, str | dict | list):
            Value[output].model_json_schema()
            return Value[output]
    except (PydanticUserError, TypeError):
        pass
    raise UsageError(
        f"output={output!r} is not a type that a model can write", "Give a class or a type such as list[str]."
    )


def read_output(schema: type[BaseModel], text: str) -> Any:
    if not issubclass(schema, Value):
        return read_object(text, schema)
    try:
        return read_object(text, schema).root
    except OutputError as error:
        refusal = error
    # A number or a word stands bare, and a model in JSON mode puts any value under a key of its own choice.
    bare, found = _AROUND_A_VALUE.sub("", text).strip(), read_json(text)
    inner = [json.dumps(*it.values()) for it in found if len(found) == 1 and isinstance(it, dict) and len(it) == 1]
    if inner and next(iter(found[0])).lower() in ("error", "错误"):
        raise refusal
    for candidate in inner or ([] if found else [bare, json.dumps(bare)]):
        try:
            return schema.model_validate_json(candidate).root
        except ValidationError as error:
            refusal = OutputError(f"it does not fit the schema: {faults_of(error.errors())}")
    raise refusal


def as_output(schema: type[BaseModel], value: Any) -> Any:
    """A person's value in place of a model's."""
    if issubclass(schema, Value):
        with contextlib.suppress(ValidationError):
            return schema.model_validate(value).root
    return value if isinstance(value, schema) else read_output(schema, as_text(value))


def typed_result(value: Any) -> Result:
    """A date or a dataclass that was asked for stays one, also where no annotation says so."""
    return Result(pinned(storable(value)))
