"""Values as tagged JSON, so that a step receives what the step before it returned, and reading imports nothing.

A model is `{"$model", "$module", "data", "$exact"}`. `data` is its own JSON, which prompts and pages show. `$exact`
says how to make the instance again without validating it (see `typed.shapes`); format 1 lacks it, and is validated.
Any other value that JSON would turn into a text, a list or a dict is `{"$exact", "data"}`.
"""

import contextlib
import hashlib
import json
import re
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from troupeflow.state.typed import annotations, classes, held, scalars
from troupeflow.state.typed.annotations import AsReturned, Choices
from troupeflow.state.typed.annotations import conform as conform
from troupeflow.state.typed.rebuilding import CannotRebuild, rebuild, with_secrets
from troupeflow.state.typed.shapes import SEQUENCES, Description

_MODEL, _MODULE, _PAIRS, _EXACT = "$model", "$module", "$pairs", "$exact"
_MODULE_TAG = re.compile(r'"\$module":"[^"]*"')
_SURROGATE = re.compile("[\ud800-\udfff]")
_classes: "weakref.WeakValueDictionary[tuple[str, str], type[BaseModel]]" = weakref.WeakValueDictionary()

# SQLite and PostgreSQL hold 1 GB in a row, and LangGraph's serializer stops at 255 levels.
LARGEST, DEEPEST = 200_000_000, 200

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def well_formed(text: str) -> str:
    """`text` without lone surrogates, which no store, socket or terminal accepts."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def encode(value: Any) -> Any:
    """`value` as JSON data. Raises `ValueError` for what has no such form."""
    return _encode_whole(value, keep=True)


def within_limits(data: Any) -> Any:
    """`encode`'s data as it is. Raises `ValueError` if it is larger or deeper than every store can hold."""
    level, size = [data], 0
    for _ in range(DEEPEST + 1):
        size += sum(len(item) if type(item) is str else 1 for item in level)
        if size > LARGEST:
            raise ValueError(f"it has over {LARGEST:,} characters, so keep it in a file and pass the path")
        holders = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        if not (level := [item for holder in holders for item in holder]):
            return data
    raise ValueError(f"it is nested over {DEEPEST} levels deep")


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
        _classes[kind.__module__, kind.__qualname__] = kind
        tags = {_MODEL: kind.__qualname__, _MODULE: kind.__module__}
        if isinstance(value, Prose):  # A field may hold a user's own model, whose class no schema names.
            return tags | {"fields": _encode(dict(value), keep)}
        return tags | _described(value, keep)
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value) and not any(tag in value for tag in (_MODEL, _PAIRS, _EXACT)):
            return {plain(_encode(key, keep)): _encode(item, keep) for key, item in value.items()}
        return {_PAIRS: [[_encode(key, keep), _encode(item, keep)] for key, item in value.items()]}
    if isinstance(value, list | tuple | range | set | frozenset):
        items = [_encode(item, keep) for item in value]
        if isinstance(value, set | frozenset):
            items.sort(key=lambda item: dumps(_counted(item)))
        if classes.family_of(kind) == "namedtuple":
            return {"data": items, _EXACT: {"container": "tuple", "class": classes.reference(kind)}}
        return {"data": items, _EXACT: {"container": kind.__name__}} if kind in (tuple, set, frozenset) else items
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
    return {"data": shown, _EXACT: description.stored()}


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
    return json.loads(well_formed(text)) if _SURROGATE.search(text := dumps(data)) else data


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
    if _MODEL in data:
        return _decode_model(data, warn)
    if _EXACT in data:
        return _decode_other(data["data"], data[_EXACT], allowed, warn)
    keys, pairs = allowed and annotations.of_key(allowed), []
    if _PAIRS in data:
        pairs = [(_as_key(_decode(key, keys, warn), key), item) for key, item in data[_PAIRS]]
    return {
        key: _decode(item, allowed and annotations.of_item(allowed, key), warn)
        for key, item in (pairs if _PAIRS in data else data.items())
    }


def _warn_of_a_text(allowed: Choices) -> None:
    """Three times the text "19.90" is no error. It is not converted, since the step may do that itself."""
    if Decimal in allowed and not annotations.allows(allowed, str):
        warnings.warn("a step asks for a Decimal, and is given a text. Pass it a Decimal.", stacklevel=2)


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


def plain(data: Any) -> Any:
    """`encode`'s data without its tags, for prompts, pages and other programs."""
    if isinstance(data, list):
        return [plain(item) for item in data]
    if not isinstance(data, dict):
        return data
    if _MODEL in data:
        return plain(data["fields"]) if "fields" in data else data["data"]
    if _EXACT in data:
        return plain(data["data"]) if "container" in data[_EXACT] else data["data"]
    if _PAIRS in data:
        pairs = ((plain(key), plain(item)) for key, item in data[_PAIRS])
        return {key if isinstance(key, str) else dumps(key): item for key, item in pairs}
    return {key: plain(item) for key, item in data.items()}


def pinned(data: Any) -> Any:
    """`encode`'s data, such that each part is decoded as what it was, whatever the annotation."""
    if isinstance(data, list):
        return [pinned(item) for item in data]
    if not isinstance(data, dict) or _MODEL in data:
        return data
    if _EXACT not in data:
        return {key: pinned(item) for key, item in data.items()}
    inner = pinned(data["data"]) if "container" in data[_EXACT] else data["data"]
    return {"data": inner, _EXACT: data[_EXACT] | {"pinned": True}}


def typed_like(data: Any, original: Any) -> Any:
    """An edit starts from the JSON form. So a text where `original` had a date or a `Decimal` is one again."""
    if isinstance(data, list) and (items := items_in(original)):
        return [typed_like(item, items[min(n, len(items) - 1)]) for n, item in enumerate(data)]
    if not isinstance(original, dict) or _MODEL in original:
        return data
    if isinstance(data, dict) and _EXACT not in data and _EXACT not in original:
        return {key: typed_like(item, original.get(key)) for key, item in data.items()}
    if isinstance(data, str) and _EXACT in original and isinstance(original["data"], str):
        with contextlib.suppress(ValueError):
            if plain(typed := encode(conform(data, type(restore(original))))) == data:
                return typed
    return data


def items_in(data: Any) -> list[Any] | None:
    """The encoded items of a list, a tuple or a set."""
    data = data["data"] if isinstance(data, dict) and "container" in data.get(_EXACT, ()) else data
    return data if isinstance(data, list) else None


class Prose(BaseModel, frozen=True):
    """A result that is read as `str(result)`, where others are read as JSON."""

    @property
    def gist(self) -> Any:
        """The answer alone, without the account of how it came about."""
        raise NotImplementedError


def gist_of(value: Any) -> Any:
    return gist_of(value.gist) if isinstance(value, Prose) else value


def as_data(value: Any) -> Any:
    """Plain JSON data, with no tags."""
    return plain(_encode_whole(value, keep=False))


def as_text(value: Any) -> str:
    """A value as a person or a model reads it: text as it is, anything else as JSON."""
    if isinstance(value, Prose):
        return str(value)
    return value if isinstance(value, str) else json.dumps(as_data(value), ensure_ascii=False)


def fingerprint(data: Any, *, typed: bool = False) -> str:
    """The same for values that format 1 stored alike and lost nothing of. No secret bears on it.

    `typed` also tells a date from its text, a tuple from a list, and one hidden default from another.
    """
    return hashlib.sha256(fingerprinted_text(data, typed=typed).encode()).hexdigest()[:20]


def fingerprinted_text(data: Any, *, typed: bool = False) -> str:
    text = dumps(data)
    if f'"{_EXACT}":' in text:
        text = dumps(_counted(data, typed))
    # A script's module is `__main__` in one process and its file's name in the next.
    return _MODULE_TAG.sub("", text)


def same_json(first: Any, second: Any) -> bool:
    """Whether two stored values are alike, though one may be of format 1."""
    return bool(_counted(first) == _counted(second))


def _counted(data: Any, typed: bool = False) -> Any:
    if isinstance(data, list | tuple):
        return [_counted(item, typed) for item in data]
    if not isinstance(data, dict):
        return data
    exact = data.get(_EXACT)
    if not isinstance(exact, dict) or "data" not in data:
        return data if _MODEL in data and "data" in data else {key: _counted(it, typed) for key, it in data.items()}
    if _MODEL in data:
        shown = {key: item for key, item in data.items() if key != _EXACT}
    else:
        shown = _counted(data["data"], typed) if "container" in exact else data["data"]
    more = [exact["unseen"]] if "unseen" in exact else []
    if typed:
        named = [[each["name"], each["fields"]] for each in exact.get("classes", [exact.get("class")]) if each]
        scalar = exact["shape"][1] if exact.get("shape", [None])[0] == "scalar" else None
        more += [exact.get("container"), exact.get("defaults"), scalar, named]
    return {_EXACT: more, "data": shown} if more else shown


def shorten(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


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
        fields, kinds = _decode(data["fields"], None, warn), _candidates(data[_MODULE], data[_MODEL])
        return next((kind.model_validate(fields) for kind in kinds), fields)
    if _EXACT not in data:
        return _validated(data)
    exact = data[_EXACT]
    try:
        return rebuild(data["data"], exact, lambda: _validated_as(classes.find(exact["classes"][0]), data))
    except CannotRebuild as cause:
        if warn:
            warnings.warn(f"a stored {data[_MODEL]} reaches a step as plain data, since {cause}.", stacklevel=2)
        return with_secrets(data["data"], exact["shape"], exact["classes"])


def _validated(data: dict[str, Any]) -> Any:
    for kind in _candidates(data[_MODULE], data[_MODEL]):
        with contextlib.suppress(ValidationError):
            value = _validated_as(kind, data)
            _classes[data[_MODULE], data[_MODEL]] = kind
            return value
    return json.loads(dumps(data["data"]))


def _validated_as(kind: Any, data: dict[str, Any]) -> Any:
    return kind.model_validate_json(dumps(data["data"]), by_alias=True, by_name=True)


def _candidates(module: str, name: str) -> Iterator[type[BaseModel]]:
    if known := _classes.get((module, name)):
        yield known
    yield from reversed(classes.namesakes(BaseModel, module, name))
