"""Describes a value by how it differs from the JSON that shows it, so that no text is stored twice.

A shape is `None` where the JSON is the value itself, and otherwise one of:

    ["is", data]                                  what the JSON lacks or has changed
    ["scalar", type, shape]                       a date, a Decimal…
    ["enum", class, shape]
    ["items", container, count, shapes]           a single shape stands for each item
    ["keyed", container, {key: [shape, shape]}]   a mapping whose keys the JSON has
    ["pairs", container, [[shape, shape]]]        any other mapping
    ["object", class, {field: shape}, rest]       a model, a dataclass or a named tuple
    ["secret", ticket, place], ["held", ticket, place, checksum]      see `held`

A class is an index into a list of references.
"""

import collections
import contextlib
import dataclasses
import enum
import functools
import hashlib
import json
import pathlib
import pickle
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, RootModel
from pydantic_core import PydanticUndefined

from troupeflow.state.secrets import is_secret
from troupeflow.state.typed import annotations, classes, held, scalars
from troupeflow.state.typed.annotations import Choices

Shape = list[Any] | None
ABSENT: Any = object()
SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, collections.deque)}
MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)}
MAPPINGS |= {
    f"defaultdict {made.__name__}": functools.partial(collections.defaultdict, made) for made in (list, set, dict, int)
}
_ANY: Choices = (Any,)
_JSON_SCALARS = (str, int, float, bool, type(None))


class Description:
    """Of one value. `keep` is false where only the JSON is wanted."""

    def __init__(self, value: Any, shown: Any, keep: bool) -> None:
        self.has_secrets, self._keep = False, keep
        self._classes: dict[type, int] = {}
        self._unseen: list[Any] = []
        """All that tells this value from another of its class with the same JSON."""
        self._defaults: list[Any] = []
        self._shape = self._of(value, shown, (type(value),), (type(value).__name__,))

    def stored(self) -> dict[str, Any]:
        references = [classes.reference(kind) | _aliases(kind) for kind in self._classes]
        parts = {"classes": references, "unseen": _checksum(self._unseen), "defaults": _checksum(self._defaults)}
        return {"shape": self._shape} | {name: part for name, part in parts.items() if part}

    def _of(self, value: Any, shown: Any, allowed: Choices, at: tuple[Any, ...]) -> Shape:
        kind = type(value)
        if kind in _JSON_SCALARS:
            if type(shown) is kind and shown == value:
                return None
            if _looks_secret(value, at):  # The class hides it, and had reason to.
                return ["secret", held.hold_secret(value), _place(at)]
            if at[-1] == "<key>" and kind is not str and scalars.reads_as(kind.__name__, shown, value):
                self._note_class(kind, annotations.allows(allowed, str), at)
                return ["scalar", kind.__name__, None]
            return self._literal(value, at)
        if isinstance(value, held.SECRET_TYPES):
            if kind in held.SECRET_TYPES[:2] and not value.get_secret_value():
                return ["secret", kind.__name__, _place(at)]
            self.has_secrets = True
            return ["secret", held.hold_secret(value), getattr(value, "place", _place(at))]
        if kind not in (list, dict):
            self._note_class(kind, not _is_implied(kind, shown, allowed), at)
        if isinstance(value, enum.Enum):
            return ["enum", self._index(kind), self._of(value.value, shown, (type(value.value),), at)]
        if family := classes.family_of(kind):
            return self._object(value, family, shown, at)
        if SEQUENCES.get(kind.__name__) is kind and getattr(value, "maxlen", None) is None:
            return self._items(value, shown, allowed, at)
        if container := _mapping_name(value):
            return self._mapping(value, container, shown, allowed, at)
        if name := scalars.name_of(value):
            if scalars.reads_as(name, shown, value):
                return ["scalar", name, None]
            if scalars.reads_as(name, written := scalars.write(value), value):
                return ["scalar", name, self._literal(written, at)]
        content = checksum_of_object(value) if shown is ABSENT else None
        self._unseen += [[at, content]] if content else []
        return ["held", held.hold_object(value) if self._keep else "", _place(at), content or shown is ABSENT]

    def _literal(self, data: Any, at: tuple[Any, ...]) -> Shape:
        self._unseen.append([at, data])
        # No store takes a lone surrogate, and LangGraph's takes no number past 64 bits.
        return ["is", json.dumps(data), "json"] if _needs_escaping(data) else ["is", data]

    def _note_class(self, kind: type, unseen: bool, at: tuple[Any, ...]) -> None:
        if unseen:
            self._unseen.append([at, "class", kind.__qualname__])

    def _index(self, kind: type) -> int:
        return self._classes.setdefault(kind, len(self._classes))

    def _items(self, value: Any, shown: Any, allowed: Choices, at: tuple[Any, ...]) -> Shape:
        matches = isinstance(shown, list) and len(shown) == len(value)
        if not matches:
            self._unseen.append([at, "length", len(value)])
        each = None if isinstance(value, tuple) else annotations.of_item(allowed, 0)
        shapes = [
            self._of(item, shown[n] if matches else ABSENT, each or annotations.of_item(allowed, n), (*at, n))
            for n, item in enumerate(value)
        ]
        if matches and type(value) is list and not any(shapes):
            return None
        return ["items", type(value).__name__, len(value), shapes[:1] if shapes[1:] == shapes[:-1] else shapes]

    def _mapping(self, value: Any, container: str, shown: Any, allowed: Choices, at: tuple[Any, ...]) -> Shape:
        matches = isinstance(shown, dict) and len(shown) == len(value)
        if not matches:
            self._unseen.append([at, "length", len(value)])
        keys, pairs = annotations.of_key(allowed), []
        shown_pairs = shown.items() if matches else [(ABSENT, ABSENT)] * len(value)
        for n, ((key, item), (shown_key, shown_item)) in enumerate(zip(value.items(), shown_pairs, strict=True)):
            key_shape = self._of(key, shown_key, keys, (*at, n, "<key>"))
            place = key if type(key) is str else n
            pairs.append([key_shape, self._of(item, shown_item, annotations.of_item(allowed, place), (*at, place))])
        if not matches:
            return ["pairs", container, pairs]
        differing = {key: pair for key, pair in zip(shown, pairs, strict=True) if any(pair)}
        return ["keyed", container, differing] if differing or container != "dict" else None

    def _object(self, value: Any, family: str, shown: Any, at: tuple[Any, ...]) -> Shape:
        kind: Any = type(value)
        rest: dict[str, Any] = {}
        index, aliases, shapes = self._index(kind), _aliases(kind).get("aliases", {}), {}
        declared = _field_choices(kind)
        for n, (name, allowed) in enumerate(declared.items()):
            item = getattr(value, name, ABSENT) if family != "model" else vars(value).get(name, ABSENT)
            part = shown if isinstance(value, RootModel) else part_of(shown, aliases.get(name, name), n)
            if item is ABSENT:
                rest.setdefault("missing", []).append(name)
            elif shape := self._attribute(kind, name, item, part, allowed, at):
                shapes[name] = shape
        groups = {
            "attributes": {name: it for name, it in getattr(value, "__dict__", {}).items() if name not in declared}
        }
        if isinstance(value, BaseModel):
            groups |= {"private": value.__pydantic_private__ or {}, "extra": value.model_extra or {}}
            rest |= {"unset": unset} if (unset := sorted(declared.keys() - value.model_fields_set)) else {}
        for group, members in groups.items():
            for name, item in members.items():
                if not isinstance(getattr(kind, name, None), functools.cached_property):
                    part = part_of(shown, name) if group == "extra" else ABSENT
                    rest.setdefault(group, {})[name] = self._attribute(kind, name, item, part, _ANY, at)
        return ["object", index, shapes, rest]

    def _attribute(self, kind: type, name: str, item: Any, shown: Any, allowed: Choices, at: tuple[Any, ...]) -> Shape:
        before = len(self._unseen)
        shape = self._of(item, shown, allowed, (*at, name))
        if shown is ABSENT and _is_default(kind, name, item):
            self._defaults += self._unseen[before:]
            del self._unseen[before:]
        return shape


class _InAnyOrder(Description):
    """Given no JSON, so that all of the value is among its notes."""

    def checksum(self) -> str | None:
        return _checksum([self._unseen, sorted(json.dumps(classes.signature(it)) for it in self._classes)])

    def _of(self, value: Any, shown: Any, allowed: Choices, at: tuple[Any, ...]) -> Shape:
        """Its class may well show such a text, so it must not be masked from now on."""
        return None if _looks_secret(value, at) else super()._of(value, shown, allowed, at)

    def _items(self, value: Any, shown: Any, allowed: Choices, at: tuple[Any, ...]) -> Shape:
        if not isinstance(value, set | frozenset):
            return super()._items(value, shown, allowed, at)
        around, items = self._unseen, []
        for item in value:
            self._unseen = []
            self._of(item, ABSENT, _ANY, at)
            items.append(json.dumps(self._unseen))
        around.append([at, sorted(items)])
        self._unseen = around
        return None

    def _attribute(self, kind: type, name: str, item: Any, shown: Any, allowed: Choices, at: tuple[Any, ...]) -> Shape:
        return self._of(item, shown, allowed, (*at, name))  # A default counts like any other value.


def checksum_in_any_order(value: Any) -> str | None:
    """Also of what the JSON hides, and with no trace of the order of a set."""
    return _InAnyOrder([value], ABSENT, keep=False).checksum()


def part_of(shown: Any, key: str, position: int | None = None) -> Any:
    if isinstance(shown, list) and position is not None and position < len(shown):
        return shown[position]
    return shown.get(key, ABSENT) if isinstance(shown, dict) else ABSENT


def checksum_of_object(value: Any) -> str | None:
    with contextlib.suppress(Exception):
        return hashlib.sha256(pickle.dumps(value, protocol=5)).hexdigest()[:16]
    return None


def _looks_secret(value: Any, at: tuple[Any, ...]) -> bool:
    return type(value) is str and is_secret(next(it for it in reversed(at) if isinstance(it, str)), value)


def _checksum(notes: list[Any]) -> str | None:
    return hashlib.sha256(json.dumps(notes).encode()).hexdigest()[:16] if notes else None


def _needs_escaping(data: Any) -> bool:
    if isinstance(data, str):
        return not data.isascii() and data.encode(errors="replace").decode() != data
    return isinstance(data, int) and abs(data) >= 2**63


def _place(at: tuple[Any, ...]) -> str:
    return ".".join(map(str, at))


def _mapping_name(value: Any) -> str | None:
    if type(value) is collections.defaultdict:
        name = f"defaultdict {getattr(value.default_factory, '__name__', '')}"
        return name if name in MAPPINGS else None
    return type(value).__name__ if MAPPINGS.get(type(value).__name__) is type(value) else None


@functools.lru_cache(maxsize=1024)
def _field_choices(kind: type) -> dict[str, Choices]:
    return {name: annotations.choices(annotation) for name, annotation in classes.fields_of(kind).items()}


@functools.lru_cache(maxsize=1024)
def _aliases(kind: type) -> dict[str, dict[str, str]]:
    fields = getattr(kind, "__pydantic_fields__", {})
    aliases = {name: field.serialization_alias for name, field in fields.items() if field.serialization_alias}
    return {"aliases": aliases} if aliases else {}


def _is_default(kind: Any, name: str, item: Any) -> bool:
    if not issubclass(kind, BaseModel) or not (
        field := kind.model_fields.get(name) or kind.__private_attributes__.get(name)
    ):
        return False
    default = field.default_factory() if field.default_factory in (list, dict, set) else field.default
    try:
        return default is not PydanticUndefined and type(default) is type(item) and bool(default == item)
    except (ValueError, TypeError):  # An array has no single answer.
        return False


def _is_implied(kind: type, shown: Any, allowed: Choices) -> bool:
    """Whether the annotation and the JSON alone lead to this class."""
    if len(allowed) == 1 and allowed[0] is kind:
        return True
    literals = [type(it) for each in allowed for it in _literals(each)]
    kinds = [*literals, *(annotations.class_of(each) for each in allowed if not _literals(each))]
    if shown is ABSENT or object in kinds or type(shown) in kinds:
        return False
    best = max(kinds, key=lambda each: _fit(each, shown))
    return best is kind or (best is pathlib.Path and issubclass(kind, pathlib.Path))


def _literals(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _fit(kind: type, shown: Any) -> int:
    """How well the JSON suits one member of a union; the first of the best is taken, as Pydantic does."""
    if issubclass(kind, BaseModel) and not issubclass(kind, RootModel):
        fields = {field.serialization_alias or name: field for name, field in kind.model_fields.items()}
        if not isinstance(shown, dict) or any(it.is_required() and key not in shown for key, it in fields.items()):
            return 0
        tags = {key: values for key, it in fields.items() if (values := _literals(it.annotation))}
        return (
            0 if any(key in shown and shown[key] not in tags[key] for key in tags) else 1 + len(fields.keys() & shown)
        )
    if issubclass(kind, enum.Enum):
        return int(any(member.value == shown for member in kind))
    if dataclasses.is_dataclass(kind) or issubclass(kind, Mapping):
        return int(isinstance(shown, dict))
    if issubclass(kind, tuple(SEQUENCES.values())):
        return int(isinstance(shown, list))
    return int(kind not in _JSON_SCALARS and (issubclass(kind, RootModel) or not isinstance(shown, list | dict)))
