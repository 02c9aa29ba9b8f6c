"""Reads type annotations: which classes one allows, and what it says of the items inside."""

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired, Required, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import SchemaValidator, core_schema
from typing_extensions import is_typeddict

Choices = tuple[Any, ...]
"""The members of a union, or the one annotation that is no union."""


class AsReturned:
    """As an annotation, it asks for each part of a value to be what it was."""


def parameter_annotation(fn: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """`Any` if it has none, or one that cannot be evaluated."""
    if parameter.annotation is parameter.empty:
        return Any
    inner = inspect.unwrap(getattr(fn, "func", fn))
    names = getattr(inner if inspect.isroutine(inner) else type(inner).__call__, "__globals__", {})
    try:
        annotation = get_type_hints(types.SimpleNamespace(__annotations__={"it": parameter.annotation}), names)["it"]
        choices(annotation)
    except Exception:  # The import may be local, or for type checkers only.
        return Any
    return annotation


def input_annotation(fn: Callable[..., Any], besides: str | None = None) -> Any:
    """That of its first parameter."""
    try:
        parameters = [each for each in inspect.signature(fn).parameters.values() if each.name != besides]
    except ValueError:
        return Any
    return parameter_annotation(fn, parameters[0]) if parameters else Any


def choices(annotation: Any) -> Choices:
    origin = get_origin(annotation)
    if origin in (Annotated, Required, NotRequired):
        return choices(get_args(annotation)[0])
    if origin in (Union, types.UnionType):
        return tuple(choice for member in get_args(annotation) for choice in choices(member))
    if isinstance(annotation, TypeVar):
        return choices(annotation.__bound__ or Any)
    if type(annotation).__name__ in ("TypeAliasType", "NewType"):
        return choices(getattr(annotation, "__supertype__", None) or annotation.__value__)
    return (annotation,)


def class_of(choice: Any) -> type:
    """`object` where the annotation names no class."""
    if is_typeddict(choice):
        return dict
    kind = get_origin(choice) or choice
    return kind if isinstance(kind, type) and kind is not Any else object


def allows(allowed: Choices, kind: type) -> bool:
    for choice in allowed:
        try:
            if issubclass(kind, class_of(choice)):
                return True
        except TypeError:  # A protocol that cannot be checked.
            return True
    return False


def of_item(allowed: Choices, place: Any) -> Choices:
    """What the item at an index or a key may be."""
    if AsReturned in allowed:
        return allowed
    found: list[Any] = []
    for choice in allowed:
        arguments, kind = get_args(choice), class_of(choice)
        if is_typeddict(choice):
            found.append(field_annotations(choice).get(place, Any))
        elif kind is tuple and arguments and arguments[-1] is not ...:
            found += arguments[place : place + 1] if isinstance(place, int) else ()
        elif issubclass(kind, Mapping):
            found.append(arguments[1] if len(arguments) == 2 else Any)
        elif arguments or kind in (object, list, tuple, set, frozenset):
            found.append(arguments[0] if arguments and kind is not object else Any)
    return tuple(choice for annotation in found or [Any] for choice in choices(annotation))


def of_key(allowed: Choices) -> Choices:
    keys = [get_args(each)[0] for each in allowed if issubclass(class_of(each), Mapping) and get_args(each)]
    return allowed if AsReturned in allowed else choices(keys[0] if keys else Any)


@functools.lru_cache(maxsize=512)
def field_annotations(kind: type) -> dict[str, Any]:
    """Of a dataclass, a named tuple or a `TypedDict`."""
    try:
        return get_type_hints(kind)
    except Exception:  # A postponed annotation may name what only a type checker imports.
        return {field.name: field.type for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}


def conform(value: Any, annotation: Any) -> Any:
    """`value` validated as `annotation`. An instance of a model or a dataclass was validated when made, and is kept.

    Raises Pydantic's `ValidationError`.
    """
    try:
        hash(annotation)
    except TypeError:
        return _validator.__wrapped__(annotation).validate_python(value)
    return _validator(annotation).validate_python(value)


@functools.lru_cache(maxsize=256)
def _validator(annotation: Any) -> SchemaValidator:
    # Inside a tuple, since a model refuses a config of ours.
    adapter: TypeAdapter[Any] = TypeAdapter(tuple[annotation], config=ConfigDict(arbitrary_types_allowed=True))
    schema = _sparing_instances(adapter.core_schema)
    if schema["type"] == "definitions":
        return SchemaValidator(schema | {"schema": schema["schema"]["items_schema"][0]})
    return SchemaValidator(schema["items_schema"][0])


def _sparing_instances(schema: Any) -> Any:
    """Pydantic would run a model's "after" and "wrap" validators on an instance too."""
    if isinstance(schema, list):
        return [_sparing_instances(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    inner = schema
    while str(inner.get("type")).startswith("function-") and "schema" in inner:
        inner = inner["schema"]
    if "ref" not in schema or inner.get("type") not in ("model", "dataclass"):
        return {name: _sparing_instances(each) for name, each in schema.items()}
    kind, unnamed = inner["cls"], {name: each for name, each in schema.items() if name != "ref"}
    return core_schema.no_info_wrap_validator_function(
        lambda value, validate: value if isinstance(value, kind) else validate(value), unnamed, ref=schema["ref"]
    )
