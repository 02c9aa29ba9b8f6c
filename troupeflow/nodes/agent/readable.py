"""A tool's value as the model reads it."""

import contextlib
import dataclasses
import re
import sqlite3
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel, RootModel

from troupeflow.nodes.agent.tables import table_text
from troupeflow.state.content import picture_as_block
from troupeflow.state.secrets import MASK, is_secret, is_secret_name, redact
from troupeflow.state.text import well_formed
from troupeflow.state.typed.held import SECRET_TYPES, STARS
from troupeflow.state.values import Prose, as_data, as_text, encode

# A model needs these to ask for the next page.
_NO_SECRET = re.compile("(?i)(?:page|next|continuation)_?token$")
_HINTS_AT_A_SECRET = re.compile(
    "(?i)pass(?!ed|age|enger|ing)|pwd|secret|token(?!_count)|auth(?!or)|_key|keys$|header|_codes|cookie|cred(?!it)"
    "|(?<![a-z])(?:arg[sv]|env)$"
)
_PLAIN = str | Number | date | time | timedelta | PurePath | Enum | UUID | None


def readable(value: Any, *, passed_on: bool) -> Any:
    """As `encode`'s data. Another tool may be given a value that is `passed_on`, so its fields stay as they are."""

    def read(part: Any, show: Callable[[Any], str] = repr) -> Any:
        if isinstance(part, sqlite3.Row):  # A join may give two columns one name.
            cells = list(zip(part.keys(), part, strict=True))
            part = dict(cells) if len(dict(cells)) == len(cells) else cells
        if isinstance(part, Mapping):
            return {key: read(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return [read(item) for item in part]
        with contextlib.suppress(Exception):  # A serializer of the user's may raise anything.
            return as_data(part) if passed_on else _amended(part, as_data(part))
        fields = {name: getattr(part, name) for name, it in _fields(part).items() if it.repr and not _is_excluded(it)}
        # A class may keep a field out of its own text on purpose, or mask it there.
        if any(map(table_text, fields.values())) and all(f"{name}={it!r}" in str(part) for name, it in fields.items()):
            return read(fields)
        return table_text(part) or described(part, show, only_plain=show is repr)

    try:
        return encode(value if isinstance(value, Prose) else read(picture_as_block(value), str))
    except Exception:  # It may contain itself.
        return described(value)


def described(value: Any, show: Callable[[Any], str] = str, *, only_plain: bool = False) -> str:
    """For what has no JSON form. Python's own text for an object is only its address."""
    kind: Any = type(value)
    if isinstance(value, bytes | bytearray):
        return f"({len(value)} bytes of binary data)"
    with contextlib.suppress(Exception):
        if kind.__repr__ is not object.__repr__:
            return well_formed(show(value))
        if kind.__str__ is not object.__str__:
            return well_formed(str(value))
        public = {name: repr(it) for name, it in vars(value).items() if name[0] != "_"}
        hidden = (it for it in public if _names_a_secret(it) or (only_plain and _may_hold_a_secret(value, it)))
        public |= {name: MASK for name in hidden if not isinstance(getattr(value, name), bool | None)}
        return well_formed(redact(f"{kind.__name__}({', '.join(map('='.join, public.items()))})"))
    return f"(a {kind.__name__})"


def _names_a_secret(name: str) -> bool:
    return is_secret_name(name) and not _NO_SECRET.search(name)


def _may_hold_a_secret(value: Any, name: str) -> bool:
    """A client among a tool's results holds its settings and headers, and a user's record its password's hash."""
    items = item if isinstance(item := getattr(value, name), list | set) else [item]
    return not all(isinstance(it, _PLAIN) for it in items) or bool(_HINTS_AT_A_SECRET.search(_NO_SECRET.sub("", name)))


def _amended(value: Any, shown: Any) -> Any:
    """`shown`, the JSON of `value`, with computed fields, and without the secrets that a class keeps from its repr."""
    if isinstance(value, SECRET_TYPES):
        return shown and STARS
    if isinstance(value, RootModel):
        return _amended(value.root, shown)
    if isinstance(value, list | tuple) and isinstance(shown, list) and len(value) == len(shown):
        return list(map(_amended, value, shown))
    if not isinstance(shown, dict):
        return shown
    if isinstance(value, Mapping) and len(value) == len(shown):
        return dict(zip(shown, map(_amended, value.values(), shown.values()), strict=True))
    secrets = []
    for name, field in _fields(value).items():
        item, key = getattr(value, name, None), getattr(field, "serialization_alias", None) or name
        is_hidden = not field.repr and _names_a_secret(name) and item and item is not True
        if is_hidden or isinstance(item, SECRET_TYPES):
            secrets.append(item.get_secret_value() if isinstance(item, SECRET_TYPES) else item)
        if key in shown:
            shown[key] = MASK if is_hidden and not isinstance(item, SECRET_TYPES) else _amended(item, shown[key])
    # The model may pass the value on to a tool, whose class would refuse more fields.
    takes_more = isinstance(value, BaseModel) and value.model_config.get("extra") != "forbid"
    return shown | _computed(value, secrets) if takes_more else shown


def _computed(value: BaseModel, secrets: list[Any]) -> dict[str, Any]:
    found = {}
    for name, field in (it for it in type(value).model_computed_fields.items() if it[1].repr):
        with contextlib.suppress(Exception):  # One that fails is left out.
            key = field.alias or name
            part = _amended(getattr(value, name), value.model_dump(mode="json", by_alias=True, include={name})[key])
            text = as_text(part) if isinstance(part, str | list | dict) else ""
            names = [name, *(map(str, part) if isinstance(part, dict) else ())]
            is_hidden = text and (any(map(_names_a_secret, names)) or is_secret("", text))
            found[key] = MASK if is_hidden or any(it and str(it) in text for it in secrets) else part
    return found


def _fields(value: Any) -> Mapping[str, Any]:
    if isinstance(value, BaseModel):
        return type(value).model_fields
    fields = {it.name: it for it in dataclasses.fields(value)} if dataclasses.is_dataclass(type(value)) else {}
    return getattr(type(value), "__pydantic_fields__", fields)


def _is_excluded(field: Any) -> bool:
    return bool(getattr(field, "exclude", False))
