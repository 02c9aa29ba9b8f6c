"""A fresh value from its stored form."""

import contextlib
import json
import warnings
import weakref
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ValidationError

from troupeflow.state.text import dumps
from troupeflow.state.typed import annotations, classes
from troupeflow.state.typed.annotations import AsReturned, Choices, conform
from troupeflow.state.typed.rebuilding import CannotRebuild, rebuild, with_secrets
from troupeflow.state.typed.shapes import SEQUENCES
from troupeflow.state.values.tags import EXACT, MODEL, MODULE, PAIRS, plain

_NO_TEXTS = {Decimal: "a Decimal", int: "an int", float: "a float", bool: "a bool"}
known_models: "weakref.WeakValueDictionary[tuple[str, str], type[BaseModel]]" = weakref.WeakValueDictionary()


def decode(data: Any, annotation: Any = Any) -> Any:
    """A fresh value from `encode`'s data. A model whose class is not loaded, or no longer fits, is a dict.

    A date, a tuple, a dataclass and the like stay as JSON has them, unless `annotation` asks for what they were.
    """
    return _decode(data, None if annotation is Any else annotations.choices(annotation), warn=False)


def received(data: Any, annotation: Any = Any) -> Any:
    """`decode` for a step, which is warned if a value cannot be what it was."""
    return _decode(data, None if annotation is Any else annotations.choices(annotation), warn=True)


def argument_for(fn: Callable[..., Any], data: Any) -> Any:
    """`decode` for a user's function of one value, such as a condition."""
    return decode(data, annotations.input_annotation(fn)) if isinstance(data, list | dict) else data


def restore(data: Any) -> Any:
    """`decode` with each part as it was, for a value that is to be encoded again."""
    return decode(data, AsReturned)


def _decode(data: Any, allowed: Choices | None, warn: bool) -> Any:
    if isinstance(data, list):
        return [_decode(item, allowed and annotations.of_item(allowed, n), warn) for n, item in enumerate(data)]
    if not isinstance(data, dict):
        if warn and allowed and isinstance(data, str):
            _warn_of_a_text(allowed)
        return data
    if MODEL in data:
        return _decode_model(data, warn)
    if EXACT in data:
        return _decode_other(data["data"], data[EXACT], allowed, warn)
    keys, pairs = allowed and annotations.of_key(allowed), []
    if PAIRS in data:
        pairs = [(_as_key(_decode(key, keys, warn), key), item) for key, item in data[PAIRS]]
    return {
        key: _decode(item, allowed and annotations.of_item(allowed, key), warn)
        for key, item in (pairs if PAIRS in data else data.items())
    }


def _warn_of_a_text(allowed: Choices) -> None:
    """Three times the text "19.90" is no error. It is not converted, since the step may do that itself."""
    wanted = next((name for kind, name in _NO_TEXTS.items() if kind in allowed), None)
    if wanted and not annotations.allows(allowed, str):
        remedy = "Pass it one, or annotate with `str` and convert the text in the step."
        warnings.warn(f"a step asks for {wanted}, and is given a text. {remedy}", stacklevel=2)


def _decode_other(shown: Any, exact: dict[str, Any], allowed: Choices | None, warn: bool) -> Any:
    # An annotation that the JSON form meets has always had that form.
    wanted = allowed if allowed and not annotations.allows(allowed, type(shown)) else ()
    wanted = (AsReturned,) if exact.get("pinned") else wanted
    every = AsReturned in wanted
    if "container" in exact:
        named: Any = classes.find(exact["class"]) if wanted and "class" in exact else None
        if named and (every or named in wanted) and len(shown) == len(fields := classes.fields_of(named)):
            return named._make(map(restore, shown) if every else map(received, shown, fields.values()))
        items, kind = _decode(shown, allowed, warn), SEQUENCES[exact["container"]]
        if not every and not annotations.allows(wanted, kind):
            return items
        with contextlib.suppress(TypeError):  # A set's items may have stayed lists or dicts.
            return kind(items if kind is tuple else map(_hashable, items))
        return items
    if wanted:
        try:
            value = rebuild(shown, exact, lambda: conform(shown, classes.find(exact["classes"][0])))
            if every or annotations.allows(wanted, type(value)):
                return value
        except CannotRebuild as cause:
            if warn:
                name = exact["classes"][0]["name"] if "classes" in exact else "value"
                warnings.warn(f"a stored {name} reaches a step as plain data, since {cause}.", stacklevel=2)
    return with_secrets(shown, exact["shape"], exact.get("classes", []))


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _as_key(decoded: Any, data: Any) -> Any:
    try:
        hash(key := _hashable(decoded))
    except TypeError:  # A dataclass's JSON form is a dict.
        return dumps(plain(data))
    return key


def _decode_model(data: dict[str, Any], warn: bool) -> Any:
    if "fields" in data:
        fields, kinds = _decode(data["fields"], None, warn), _candidates(data[MODULE], data[MODEL])
        return next((kind.model_validate(fields) for kind in kinds), fields)
    if EXACT not in data:
        return _validated(data)
    exact = data[EXACT]
    try:
        return rebuild(data["data"], exact, lambda: _validated_as(classes.find(exact["classes"][0]), data))
    except CannotRebuild as cause:
        if warn:
            warnings.warn(f"a stored {data[MODEL]} reaches a step as plain data, since {cause}.", stacklevel=2)
        return with_secrets(data["data"], exact["shape"], exact["classes"])


def _validated(data: dict[str, Any]) -> Any:
    for kind in _candidates(data[MODULE], data[MODEL]):
        with contextlib.suppress(ValidationError):
            value = _validated_as(kind, data)
            known_models[data[MODULE], data[MODEL]] = kind
            return value
    return json.loads(dumps(data["data"]))


def _validated_as(kind: Any, data: dict[str, Any]) -> Any:
    return kind.model_validate_json(dumps(data["data"]), by_alias=True, by_name=True)


def _candidates(module: str, name: str) -> Iterator[type[BaseModel]]:
    if known := known_models.get((module, name)):
        yield known
    yield from reversed(classes.namesakes(BaseModel, module, name))
