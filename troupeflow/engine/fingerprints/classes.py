"""Which parts of one of the user's classes count, and how an instance's attributes are found."""

import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from enum import Enum
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, ForwardRef, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from troupeflow.engine.fingerprints.origins import by_class, is_library_class

_METHODS = (FunctionType, property, staticmethod, classmethod)
_MAKING = frozenset(("__init__", "__new__", "__post_init__", "model_post_init", "__setstate__", "__init_subclass__"))
_DECLARATIONS = frozenset(("__annotations__", "__required_keys__"))
_OF_THE_SOURCE = frozenset(("__module__", "__qualname__", "__doc__", "__firstlineno__", "__static_attributes__"))
_BOOKKEEPING = re.compile(r"__\w+__|_abc_impl|_[a-z]\w*[a-z]_")
_WORD = re.compile(r"[^\W\d]\w*")
_FIELD_SETTINGS = tuple(name for name in FieldInfo.__slots__ if name[0] != "_" and name not in ("default", "metadata"))
_DECORATORS = (
    *("validators", "field_validators", "root_validators", "field_serializers", "model_serializers"),
    *("model_validators", "computed_fields"),
)


def is_workflow(value: Any) -> bool:
    kind = type(value)
    return hasattr(kind, "perform") and hasattr(kind, "settings") and hasattr(value, "rules")


def functions_in(definition: Any) -> list[FunctionType]:
    """Of a method or a property."""
    if not isinstance(definition, (*_METHODS, functools.cached_property)):
        return []
    if isinstance(definition, property):
        inner: list[Any] = [fn for fn in (definition.fget, definition.fset, definition.fdel) if fn]
    elif isinstance(definition, functools.cached_property):
        inner = [definition.func]
    elif isinstance(definition, staticmethod | classmethod):
        inner = [definition.__func__]
    else:
        inner = [definition]
    return inner if all(isinstance(fn, FunctionType) for fn in inner) else []


def namespace(kind: type) -> dict[str, Any]:
    """Its methods and constants, without what Python and Pydantic keep there for themselves."""
    members = {
        name: value
        for name, value in vars(kind).items()
        if type(value) not in (MemberDescriptorType, GetSetDescriptorType)
        and (not _is_bookkeeping(name) or _is_written_by_hand(name, value))
    }
    if not members.get("__annotations__") or issubclass(kind, BaseModel):  # Python adds an empty one when asked.
        members.pop("__annotations__", None)
    return members


@functools.lru_cache(maxsize=4096)
def _is_bookkeeping(name: str) -> bool:
    return name not in _DECLARATIONS and _BOOKKEEPING.fullmatch(name) is not None


def _is_written_by_hand(name: str, value: Any) -> bool:
    """A constant such as `__tablename__`, or a method that is not one of those that `dataclass` writes."""
    if type(value) in (str, int, float, tuple):
        return name not in _OF_THE_SOURCE
    return any(not inspect.unwrap(fn).__code__.co_qualname.startswith("__create_fn__") for fn in functions_in(value))


def docstring(text: Any) -> str:
    return inspect.cleandoc(text) if isinstance(text, str) else ""


def declaration(kind: type) -> list[Any]:
    """What a class says beyond its namespace. Where it has fields, its docstring is part of a schema."""
    described = docstring(vars(kind).get("__doc__"))
    if issubclass(kind, BaseModel):
        kind.model_rebuild(raise_errors=False)  # As its first use would, which must change nothing.
        groups = [getattr(kind.__pydantic_decorators__, group) for group in _DECORATORS]
        infos = [(name, each.info) for group in groups for name, each in group.items()]
        private = [(name, it.default, it.default_factory) for name, it in kind.__private_attributes__.items()]
        fields: list[Any] = [(name, field_settings(field)) for name, field in kind.model_fields.items()]
        return [described, *fields, *infos, *private]
    if dataclasses.is_dataclass(kind):
        fields = [
            (it.name, it.default, it.default_factory, it.init, it.repr, it.compare, it.kw_only, dict(it.metadata))
            for it in dataclasses.fields(kind)
        ]
        generated = described.startswith(kind.__name__ + "(")
        return [
            "" if generated else described,
            fields,
            repr(vars(kind).get("__dataclass_params__")),
            vars(kind).get("__pydantic_config__"),
        ]
    if issubclass(kind, Enum):
        return [described, [(name, member.value) for name, member in kind.__members__.items()]]
    return [described] if hasattr(kind, "__total__") else []


def field_settings(field: FieldInfo) -> tuple[Any, ...]:
    given = [(name, it) for name in _FIELD_SETTINGS if (it := getattr(field, name)) is not None]
    default = () if field.default is PydanticUndefined else (field.default,)
    return (default, *field.metadata, *(part for pair in given for part in pair))


def named_in(annotations: Any, names: dict[str, Any]) -> Iterator[Any]:
    """What postponed annotations, which are only text, refer to."""
    for annotation in annotations:
        text = annotation.__forward_arg__ if isinstance(annotation, ForwardRef) else annotation
        if isinstance(text, str):
            yield from (names[word] for word in _WORD.findall(text) if word in names and _is_a_type(names[word]))
        else:
            yield from named_in(get_args(annotation), names)


def _is_a_type(value: Any) -> bool:
    return isinstance(value, type) or bool(get_args(value)) or inspect.isfunction(value)


def module_names(kind: type) -> dict[str, Any]:
    return getattr(sys.modules.get(kind.__module__), "__dict__", {})


def called_from_outside(kind: type) -> Iterator[FunctionType]:
    """The user's methods that Python or a library may call on an instance, such as `__call__` and a tool's `_run`."""
    libraries = [base for base in kind.__mro__ if is_library_class(base)]
    for base in kind.__mro__:
        if base not in libraries:
            for name, definition in namespace(base).items():
                expected = name.startswith("__") or any(name in vars(library) for library in libraries)
                if expected and name not in _MAKING and not isinstance(definition, staticmethod | classmethod):
                    yield from functions_in(definition)


def attributes(value: Any) -> dict[str, Any]:
    """What an instance holds, wherever its class keeps it, but not what a cached property has worked out."""
    kind = type(value)
    slots, cached = _layout(kind)
    try:
        found = dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        found = {}
    if isinstance(value, BaseModel):
        found |= (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    else:
        for name, slot in slots:
            try:
                found[name] = slot.__get__(value)
            except AttributeError:
                continue
    for name in cached:
        found.pop(name, None)
    return found


@by_class
def _layout(kind: type) -> tuple[list[tuple[str, Any]], list[str]]:
    members = [(base, name, it) for base in kind.__mro__ for name, it in vars(base).items()]
    slots = [
        (name, it) for base, name, it in members if "__slots__" in vars(base) and isinstance(it, MemberDescriptorType)
    ]
    return slots, [name for _, name, it in members if isinstance(it, functools.cached_property)]
