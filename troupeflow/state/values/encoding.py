"""A value in its stored form, or as plain data or text."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from troupeflow.state.text import dumps, well_formed
from troupeflow.state.typed import classes, held, scalars
from troupeflow.state.typed.annotations import conform
from troupeflow.state.typed.rebuilding import rebuild
from troupeflow.state.typed.shapes import Description, checksum_in_any_order
from troupeflow.state.values.comparing import comparable, fingerprint
from troupeflow.state.values.decoding import decode, known_models, restore
from troupeflow.state.values.prose import Prose
from troupeflow.state.values.set_order import has_inner_set, in_one_order
from troupeflow.state.values.tags import EXACT, MODEL, MODULE, PAIRS, items_in, plain


def encode(value: Any) -> Any:
    """`value` as JSON data. Raises `ValueError` for what has no such form."""
    return _encode_whole(value, keep=True)


def as_data(value: Any) -> Any:
    """Plain JSON data, with no tags."""
    return plain(_encode_whole(value, keep=False))


def as_text(value: Any) -> str:
    """A value as a person or a model reads it: text as it is, anything else as JSON."""
    if isinstance(value, Prose):
        return str(value)
    return value if isinstance(value, str) else json.dumps(as_data(value), ensure_ascii=False)


def stored_as_text(data: Any) -> str:
    """`as_text` of a stored value, the same in every process."""
    value = decode(data)
    return as_text(plain(data) if has_inner_set(data) and not isinstance(value, Prose) else value)


def fingerprint_in_any_order(value: Any) -> str:
    """With types, and the same for equal values in every process."""
    if not has_inner_set(data := encode(value)):
        return fingerprint(data, typed=True)
    return fingerprint([in_one_order(data), checksum_in_any_order(value)])


def typed_like(data: Any, original: Any) -> Any:
    """An edit starts from the JSON form. So a text where `original` had a date or a `Decimal` is one again."""
    if isinstance(data, list) and (items := items_in(original)):
        return [typed_like(item, items[min(n, len(items) - 1)]) for n, item in enumerate(data)]
    if not isinstance(original, dict) or MODEL in original:
        return data
    if isinstance(data, dict) and EXACT not in data and EXACT not in original:
        return {key: typed_like(item, original.get(key)) for key, item in data.items()}
    if isinstance(data, str) and EXACT in original and isinstance(original["data"], str):
        with contextlib.suppress(ValueError):
            if plain(typed := encode(conform(data, type(restore(original))))) == data:
                return typed
    return data


def _encode_whole(value: Any, keep: bool) -> Any:
    try:
        return _encode(value, keep)
    except RecursionError:
        raise ValueError("it contains itself or is nested too deeply") from None


def _encode(value: Any, keep: bool) -> Any:
    kind = type(value)
    if kind is str:
        return well_formed(value)
    if value is None or kind in (bool, int, float):
        return value
    if isinstance(value, BaseModel):
        known_models[kind.__module__, kind.__qualname__] = kind
        tags = {MODEL: kind.__qualname__, MODULE: kind.__module__}
        if isinstance(value, Prose):  # A field may hold a user's own model, whose class no schema names.
            return tags | {"fields": _encode(dict(value), keep)}
        return tags | _described(value, keep)
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value) and not any(tag in value for tag in (MODEL, PAIRS, EXACT)):
            return {plain(_encode(key, keep)): _encode(item, keep) for key, item in value.items()}
        return {PAIRS: [[_encode(key, keep), _encode(item, keep)] for key, item in value.items()]}
    if isinstance(value, list | tuple | range | set | frozenset):
        items = [_encode(item, keep) for item in value]
        if isinstance(value, set | frozenset):
            items.sort(key=lambda item: dumps(comparable(item)))
        if classes.family_of(kind) == "namedtuple":
            return {"data": items, EXACT: {"container": "tuple", "class": classes.reference(kind)}}
        return {"data": items, EXACT: {"container": kind.__name__}} if kind in (tuple, set, frozenset) else items
    if isinstance(value, datetime) and hasattr(value, "to_pydatetime"):  # In pandas, an empty cell equals nothing.
        return _encode(value.to_pydatetime(warn=False), keep) if value == value else None
    if classes.family_of(kind) or scalars.name_of(value) or isinstance(value, held.SECRET_TYPES):
        return _described(value, keep)
    if isinstance(value, Iterator):
        return [_yielded(item, keep) for item in value]
    is_from_numpy = kind.__module__ == "numpy" and kind.__name__.startswith(("bool", "int", "uint", "float32"))
    return _encode(value.item() if is_from_numpy else to_jsonable_python(value), keep)


def _yielded(item: Any, keep: bool) -> Any:
    """With its types only if a step with no annotation still gets Pydantic's JSON form, which programs count on."""
    shown = to_jsonable_python(item)
    with contextlib.suppress(ValueError):
        if decode(typed := _encode(item, keep)) == shown:
            return typed
    return _encode(shown, keep)


def _described(value: Any, keep: bool) -> dict[str, Any]:
    shown = _shown(value)
    description = Description(value, shown, keep)
    if description.has_secrets:
        # A serializer may write a secret out, so the JSON is taken from a copy that has none.
        exact = (description if keep else Description(value, shown, True)).stored()
        shown = _shown(rebuild(shown, exact, lambda: value, masked=True))
        description = Description(value, shown, keep)
    return {"data": shown, EXACT: description.stored()}


def _shown(value: Any) -> Any:
    token = held.dumping.set(True)
    try:
        if isinstance(value, BaseModel):
            return _without_surrogates(value.model_dump(mode="json", by_alias=True, round_trip=True))
        return _without_surrogates(to_jsonable_python(value, fallback=_stars))
    finally:
        held.dumping.reset(token)


def _stars(value: Any) -> Any:
    return held.STARS if isinstance(value, held.SECRET_TYPES) else to_jsonable_python(value)


def _without_surrogates(data: Any) -> Any:
    return data if (mended := well_formed(text := dumps(data))) == text else json.loads(mended)
