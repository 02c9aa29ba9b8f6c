"""Makes a value again from its JSON and its shape. No validator runs, and no `__init__`."""

import functools
import json
import warnings
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, RootModel, SecretBytes, SecretStr
from pydantic_core import PydanticUndefined

from troupeflow.state.typed import classes, held, scalars
from troupeflow.state.typed.annotations import conform
from troupeflow.state.typed.shapes import ABSENT, MAPPINGS, SEQUENCES, Shape, checksum_of_object, part_of

Twin = Callable[[], Any]
"""Gives the same part of the value as validation makes it from the JSON, for what has no stored form of ours."""

_EMPTY_SECRETS = {"SecretStr": SecretStr(""), "SecretBytes": SecretBytes(b"")}


class CannotRebuild(Exception):
    """Its class is not loaded, or no longer fits."""


def rebuild(shown: Any, exact: dict[str, Any], twin: Twin, *, masked: bool = False) -> Any:
    try:
        builder = _Builder(exact.get("classes", []), masked)
        if exact["shape"][0] in ("object", "enum") and builder.kinds[0] is None:
            raise CannotRebuild("its class has not been imported, or has changed")
        return builder.build(shown, exact["shape"], functools.cache(twin))
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        raise CannotRebuild("it no longer fits its class") from error


def with_secrets(shown: Any, shape: Shape, references: list[dict[str, Any]]) -> Any:
    """The JSON alone, but with each secret in place of its stars."""
    match shape:
        case ["secret", str(ticket), str(place)] if ticket not in _EMPTY_SECRETS:
            return held.held_secret(ticket, place)
        case ["items", _, count, shapes] if isinstance(shown, list) and len(shown) == count:
            return [with_secrets(item, shapes[n % len(shapes)], references) for n, item in enumerate(shown)]
        case ["keyed", _, pairs] if isinstance(shown, dict):
            return {key: with_secrets(it, pairs.get(key, [None] * 2)[1], references) for key, it in shown.items()}
        case ["object", index, fields, _] if isinstance(shown, dict):
            aliases = references[index].get("aliases", {})
            shapes = {aliases.get(name, name): inner for name, inner in fields.items()}
            return {key: with_secrets(item, shapes.get(key), references) for key, item in shown.items()}
    return _copy(shown)


class _Builder:
    def __init__(self, references: list[dict[str, Any]], masked: bool) -> None:
        self.references, self.masked = references, masked
        self.kinds: list[Any] = [classes.find(reference) for reference in references]

    def build(self, shown: Any, shape: Shape, twin: Twin) -> Any:
        match shape:
            case None if shown is not ABSENT:
                return _copy(shown)
            case ["is", data]:
                return _copy(data)
            case ["is", text, "json"]:
                return json.loads(text)
            case ["scalar", name, inner]:
                return scalars.read(name, self.build(shown, inner, twin))
            case ["enum" | "object", index, *_] if self.kinds[index] is None:
                name = self.references[index]["name"]
                _warn(f"the class {name} has not been imported, or has changed, so a stored one comes back without it")
                return twin()
            case ["enum", index, inner]:
                return self.kinds[index](self.build(shown, inner, twin))
            case ["object", index, fields, rest]:
                return self._object(self.kinds[index], self.references[index], shown, fields, rest, twin)
            case ["items", container, count, shapes]:
                parts = shown if isinstance(shown, list) and len(shown) == count else [ABSENT] * count
                items = (self.build(it, shapes[n % len(shapes)], _nth(twin, n)) for n, it in enumerate(parts))
                return SEQUENCES[container](items)
            case ["keyed", container, pairs]:
                entries = [(key, item, *pairs.get(key, (None, None))) for key, item in shown.items()]
                return MAPPINGS[container](self._mapping(entries, twin))
            case ["pairs", container, pairs]:
                return MAPPINGS[container](self._mapping([(ABSENT, ABSENT, *pair) for pair in pairs], twin))
            case ["secret", ticket, place]:
                return self._secret(ticket, place)
            case ["held", ticket, place, hidden]:
                return _held(ticket, place, hidden, twin)
        raise ValueError("the shape does not suit the data")

    def _mapping(self, entries: list[tuple[Any, ...]], twin: Twin) -> dict[Any, Any]:
        return {
            self.build(key, key_shape, _nth(twin, n)): self.build(item, shape, _nth(lambda: twin().values(), n))
            for n, (key, item, key_shape, shape) in enumerate(entries)
        }

    def _secret(self, ticket: str, place: str) -> Any:
        secret = _EMPTY_SECRETS[ticket] if ticket in _EMPTY_SECRETS else held.held_secret(ticket, place)
        if not self.masked or ticket in _EMPTY_SECRETS or isinstance(secret, str | held.LostSecret):
            return secret
        stars = held.STARS.encode() if isinstance(secret.get_secret_value(), bytes) else held.STARS
        return type(secret)(stars)

    def _object(
        self, kind: Any, reference: dict[str, Any], shown: Any, shapes: dict[str, Shape], rest: Any, twin: Twin
    ) -> Any:
        def attribute(name: str, part: Any, shape: Shape) -> Any:
            return self.build(part, shape, lambda: getattr(twin(), name))

        aliases, now, fields = reference.get("aliases", {}), classes.signature(kind), {}
        for n, (name, annotation) in enumerate(reference["fields"].items()):
            if name in now and name not in rest.get("missing", ()):
                part = shown if issubclass(kind, RootModel) else part_of(shown, aliases.get(name, name), n)
                fields[name] = attribute(name, part, shapes.get(name))
                if now[name] != annotation:
                    fields[name] = conform(fields[name], classes.fields_of(kind)[name])
        added = [name for name in now if name not in reference["fields"]]
        fields |= {name: _default(kind, name, fields, twin) for name in added}
        if added and (gone := [name for name in reference["fields"] if name not in now]):  # Perhaps renamed.
            _warn(f"a stored {reference['name']} loses {', '.join(gone)}, and has the default for {', '.join(added)}")
        fields = {name: fields[name] for name in now if name in fields}
        if issubclass(kind, tuple):
            return kind._make(fields.values())
        others = {
            group: {name: attribute(name, part_of(shown, name), shape) for name, shape in rest.get(group, {}).items()}
            for group in ("attributes", "private", "extra")
        }
        value = object.__new__(kind)
        if isinstance(value, BaseModel):
            value.__setstate__(_model_state(kind, fields, others, {*rest.get("unset", ()), *added}))
        else:
            for name, item in (fields | others["attributes"]).items():
                object.__setattr__(value, name, item)
        return value


def _model_state(kind: Any, fields: dict[str, Any], others: dict[str, Any], unset: set[str]) -> Any:
    private = others["private"]
    for name, attribute in kind.__private_attributes__.items():
        if name not in private and (attribute.default_factory or attribute.default is not PydanticUndefined):
            private[name] = attribute.default_factory() if attribute.default_factory else attribute.get_default()
    return {
        "__dict__": fields | others["attributes"],
        "__pydantic_fields_set__": fields.keys() - unset | others["extra"].keys(),
        "__pydantic_extra__": others["extra"] if others["extra"] or kind.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": private if private or kind.__private_attributes__ else None,
    }


def _default(kind: Any, name: str, fields: dict[str, Any], twin: Twin) -> Any:
    """Of a field that the class has gained since."""
    if not issubclass(kind, BaseModel):
        return getattr(twin(), name)
    if kind.model_fields[name].is_required():
        raise ValueError(f"{name} is missing")
    return kind.model_fields[name].get_default(call_default_factory=True, validated_data=fields)


def _held(ticket: str, place: str, hidden: str | bool, twin: Twin) -> Any:
    try:
        return held.held_object(ticket)
    except KeyError:
        if not hidden:  # Its class wrote it into the JSON, and alone knows how to read it.
            return twin()
    try:
        remade = twin()
    except (ValueError, TypeError, LookupError, AttributeError):
        remade = None
    if remade is None or (isinstance(hidden, str) and checksum_of_object(remade) != hidden):
        _warn(f"{place} has no JSON form and was not stored, so it is no longer what its step returned")
    return remade


def _nth(twin: Twin, n: int) -> Twin:
    return lambda: list(twin())[n]


def _copy(data: Any) -> Any:
    if isinstance(data, list):
        return [_copy(item) for item in data]
    return {key: _copy(item) for key, item in data.items()} if isinstance(data, dict) else data


def _warn(cause: str) -> None:
    warnings.warn(f"{cause}. To have it whole, fork the run with `rerun` naming that step.", stacklevel=2)
