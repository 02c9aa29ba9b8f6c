"""Reading a store that someone may have tampered with.

LangGraph's serializer imports and calls whatever a stored value names. These two look at a value before it does.
"""

import contextlib
import copy
import dataclasses
import importlib
import importlib.util
import json
import re
import sys
from collections import deque
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from types import ModuleType
from typing import Any
from uuid import UUID

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import Item
from langgraph.types import Send
from pydantic import BaseModel

from troupeflow.state.errors import StoreError

NAMES_CODE = "it names code, which was not imported or called"

# LangGraph's msgpack extension types that begin with a module and a name. The fourth also names a method.
_NAMING, _METHOD = range(6), 3
_VALUE_CLASSES = (
    *(BaseModel, Enum, Send, Item, set, frozenset, deque, date, time, timedelta, tzinfo, Decimal, UUID, PurePath),
    *(IPv4Address, IPv4Network, IPv6Address, IPv6Network),
)
_MODULES_OF_VALUES = re.compile(r"zoneinfo|langchain_core\.(documents|messages)\.[a-z]+")


class PlainReader:
    """In place of a saver's serializer while a run is read. Runs hold only text and numbers, never an object."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self.found_object = False
        self._serde = serde
        self._decrypted: PlainReader | None = None
        if isinstance(serde, EncryptedSerializer):
            self._serde = copy.copy(serde)
            self._serde.serde = self._decrypted = PlainReader(serde.serde)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self._serde.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """An object reads as an empty dict. It does not raise, since a listing may pass the user's own threads."""
        if self._decrypted:
            value = self._serde.loads_typed(data)
            self.found_object |= self._decrypted.found_object
            return value
        if "+" in data[0] and type(self._serde) in (JsonPlusSerializer, TypedSerializer):
            remedy = "Give the checkpointer that stored it, with its EncryptedSerializer."
            raise StoreError("a run in this store is encrypted", remedy, fatal=True)
        if self._holds_object(*data):
            self.found_object = True
            return {}
        return self._serde.loads_typed(data)

    def __getattr__(self, name: str) -> Any:
        # Some savers revive objects through a private method, if their serializer has it.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._serde, name)

    def _holds_object(self, kind: str, blob: bytes) -> bool:
        found: list[bool] = []
        # What cannot be parsed is damaged, or is a custom serializer's own encoding. The serializer will say which.
        with contextlib.suppress(ValueError):
            if kind == "msgpack":
                _unpack(blob, lambda *_: found.append(True))
            elif kind == "json":
                json.loads(blob, object_hook=lambda fields: found.append("lc" in fields))
        return any(found) or (kind == "pickle" and self._serde.dumps_typed("")[0] != "pickle")


class TypedSerializer(JsonPlusSerializer):
    """For a compiled graph's state, which may hold the user's types. It builds only data classes already imported."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] == "msgpack":
            for module, name in _names_in(data[1]):
                _refuse_code(module, name)
        return super().loads_typed(data)


def _unpack(blob: bytes, on_extension: Any) -> Any:
    return ormsgpack.unpackb(blob, ext_hook=on_extension, option=ormsgpack.OPT_NON_STR_KEYS)


def _names_in(blob: bytes) -> set[tuple[str, str]]:
    names: set[tuple[str, str]] = set()

    def note(code: int, payload: bytes) -> None:
        fields = _unpack(payload, note)
        if code in _NAMING:
            module, name = fields[0], fields[1]
            # Anything but text could be an object that turns into a name once it is built.
            if type(module) is not str or type(name) is not str:
                raise ValueError("a type's name is not text")
            names.add((module, f"{name}.{fields[3]}" if code == _METHOD and fields[3] != "fromisoformat" else name))

    _unpack(blob, note)
    return names


def _refuse_code(module_name: str, name: str) -> None:
    if _MODULES_OF_VALUES.fullmatch(module_name):
        importlib.import_module(module_name)
    module = sys.modules.get(module_name)
    if module is None:
        if not _is_installed(module_name.partition(".")[0]):
            return  # Its module is gone, so LangGraph gives its fields.
        cause = f"the stored state names {module_name}.{name}, and {module_name} has not been imported"
        raise StoreError(cause, "If that is a class of yours, import it first.", fatal=True)
    if name in vars(module):
        is_harmless = _is_data_class(vars(module)[name]) or vars(module)[name] is re.compile
    else:  # As with a class made inside a function. LangGraph gives its fields, unless the module makes names up.
        is_harmless = type(module) is ModuleType and "__getattr__" not in vars(module) and not hasattr(module, name)
    if not is_harmless or "." in name:
        cause = f"the stored state names {module_name}.{name}, which is not a data class, so it was not called"
        raise StoreError(cause, "The store may have been tampered with. Restore it from a backup.", fatal=True)


def _is_installed(package: str) -> bool:
    return package in sys.modules or not package or importlib.util.find_spec(package) is not None


def _is_data_class(kind: object) -> bool:
    """One whose objects LangGraph would have stored: also a named tuple, a secret or a Pydantic 1 model."""
    return isinstance(kind, type) and (
        issubclass(kind, _VALUE_CLASSES)
        or dataclasses.is_dataclass(kind)
        or any(hasattr(kind, mark) for mark in ("_asdict", "get_secret_value", "model_dump", "__fields__"))
    )
