"""The types that JSON shows as one text or number, such as dates, and how each is read back."""

import datetime
import decimal
import fractions
import functools
import ipaddress
import pathlib
import re
import uuid
import zoneinfo
from typing import Any

import pydantic
from pydantic_core import to_jsonable_python

_TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(int, float, bool, bytes, complex, decimal.Decimal, fractions.Fraction, uuid.UUID, re.Pattern),
        *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
        *(pathlib.PurePosixPath, pathlib.PureWindowsPath, pydantic.AnyUrl, pydantic.AnyHttpUrl, pydantic.HttpUrl),
        *(ipaddress.IPv4Address, ipaddress.IPv4Network, ipaddress.IPv6Address, ipaddress.IPv6Network),
    )
} | {"Path": type(pathlib.Path())}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def name_of(value: Any) -> str | None:
    name = _NAMES.get(type(value))
    if name == "datetime" and isinstance(value.tzinfo, zoneinfo.ZoneInfo):
        return f"datetime {value.tzinfo.key}"
    return name


def read(name: str, shown: Any) -> Any:
    name, _, zone = name.partition(" ")
    if name == "datetime" and isinstance(shown, str):
        moment = datetime.datetime.fromisoformat(shown)
        return moment.astimezone(zoneinfo.ZoneInfo(zone)) if zone else moment
    if name == "bytes" and isinstance(shown, list):
        return bytes.fromhex(shown[0])
    return _adapter(name).validate_python(shown)


def write(value: Any) -> Any:
    if isinstance(value, bytes):
        return [value.hex()]
    return value.isoformat() if isinstance(value, datetime.datetime) else to_jsonable_python(value)


def reads_as(name: str, shown: Any, value: Any) -> bool:
    try:
        found = read(name, shown)
        # Equal is not enough: 1.10 equals 1.1, and noon in London equals eight in Beijing.
        return type(found) is type(value) and str(found) == str(value) and (found == value or value != value)
    except (ValueError, TypeError, KeyError, ArithmeticError):
        return False


@functools.cache
def _adapter(name: str) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(pathlib.Path if name == "Path" else _TYPES[name])
