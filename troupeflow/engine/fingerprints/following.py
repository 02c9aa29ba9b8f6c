"""Leads from a name in a function to the part of a value that the function uses, without running any of its code."""

import functools
import importlib
import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from itertools import islice
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Protocol, cast

from pydantic import BaseModel

from troupeflow.engine.fingerprints import origins
from troupeflow.engine.fingerprints.bytecode import parameters
from troupeflow.engine.fingerprints.classes import attributes, functions_in, is_workflow
from troupeflow.engine.fingerprints.environment import Environment
from troupeflow.engine.fingerprints.masking import checksum
from troupeflow.engine.fingerprints.own_state import ABSENT, CONTAINERS, OwnState, began_empty
from troupeflow.engine.fingerprints.refusal import NoFingerprint, Unreadable
from troupeflow.engine.fingerprints.stack import ANY, HANDED_ON, LAZY, WRITES, Hop, Name, Use
from troupeflow.engine.fingerprints.survey import Survey, changes_library_object, is_moved_on
from troupeflow.engine.fingerprints.uses import read_code
from troupeflow.state.secrets import is_secret_name

_ADDING = frozenset(("append", "extend", "add"))
_CHANGING = frozenset(
    ("update", "clear", "insert", "remove", "discard", "sort", "reverse", "appendleft", "extendleft", "rotate")
) | {"subtract", "move_to_end", "difference_update", "intersection_update", "__setitem__"}
_TAKING = frozenset(("pop", "popleft", "popitem", "setdefault"))
_ITEM_METHODS = ("__getitem__", "__setitem__", "__delitem__", "__missing__")
_FINDS_BY_NAME = "which finds code by a name that is only known when it runs"
_BY_COMPUTED_NAME = (globals, __import__, importlib.import_module)
_OF_THE_FILE = frozenset(("__name__", "__file__", "__package__", "__spec__"))
_MOST_ITEMS_WRITTEN = 1000


class Walker(Protocol):
    state: OwnState
    environment: Environment
    refusals: list[NoFingerprint]
    survey: Survey | None

    def value(self, value: Any, name: str = "") -> str: ...

    def function(self, fn: FunctionType) -> str: ...

    def bound(self, fn: Any, place: int | str, value: Any, name: str = "") -> str: ...


class Follower:
    """For the uses in one function. `given` holds those of its parameters whose values are known."""

    def __init__(self, walker: Walker, fn: FunctionType, given: dict[str, Any]) -> None:
        self._walker, self._state, self._fn, self._given = walker, walker.state, fn, given
        self._survey = None if walker.state.idle else walker.survey

    def all(self, uses: Any) -> str:
        parts = []
        for use in uses:
            try:
                parts.append(self._use(use))
            except Unreadable as what:
                # The walk goes on, since it may yet turn out to be a cache that the code fills.
                self._walker.refusals.append(NoFingerprint(f"it uses `{use.name.spelled}`, {what}"))
        return checksum(*parts)

    def _use(self, use: Use) -> str:
        scope, root, path = use.name
        if scope == "global" and root in _OF_THE_FILE:
            return ""
        holder, key, value = self._variable(use.name)
        if not origins.is_library_function(self._fn) and _finds_by_name(self._peek(use.name)):
            raise Unreadable(_FINDS_BY_NAME)
        return self._slot(holder, key, value, path, use, root if scope != "import" else "")

    def _variable(self, name: Name) -> tuple[Any, Any, Any]:
        """Its holder, its key there, and its value."""
        fn = self._fn
        if name.scope == "import":
            return None, None, _imported(fn, *name.root)
        if name.scope == "global":
            built_in = cast(Any, fn).__builtins__.get(name.root, ABSENT)
            return fn.__globals__, name.root, fn.__globals__.get(name.root, built_in)
        if name.root not in fn.__code__.co_freevars:
            return None, None, self._given.get(name.root, ABSENT)
        cell = (fn.__closure__ or ())[fn.__code__.co_freevars.index(name.root)]
        try:
            return cell, None, cell.cell_contents
        except ValueError:
            return cell, None, ABSENT

    def _slot(self, holder: Any, key: Any, value: Any, path: tuple[Hop, ...], use: Use, name: str) -> str:
        if self._survey and holder is not None:
            self._note(self._survey, holder, key, path, use)
        if use.action in WRITES and not path:
            self._state.note_slot(holder, key, value, use.action, self._fn.__code__)
            return ""
        counted = value if holder is None else self._state.slot(holder, key, value)
        return self._follow(counted, path, use, name)

    def _note(self, survey: Survey, holder: Any, key: Any, rest: tuple[Hop, ...], use: Use) -> None:
        """A write further in counts for the part that leads there too, since that may not exist yet."""
        if not _writes(use, rest):
            survey.reads.add(survey.place(holder, key))
        elif not rest or not (holder is self._fn.__globals__ or isinstance(holder, CellType)):
            survey.note_write(holder, key, use, is_caching=use.action == "fill" or use.to == LAZY)

    def _follow(self, value: Any, path: tuple[Hop, ...], use: Use, name: str) -> str:
        if value is ABSENT:
            return "absent"
        if value is os.environ or value is os.getenv:
            return self._in_environment(path, use)
        if not path:
            return self._arrive(value, use, name)
        (how, key), rest = path[0], path[1:]
        if how == "each":  # The loop has read all of it. This is to learn what it writes.
            changes = isinstance(value, list | tuple) and rest and use.action not in ("read", "pass")
            return checksum(*self._objects_in(value, rest, use, name)) if changes else ""
        if isinstance(value, ModuleType):
            return self._in_module(value, path, use)
        if path[0] == ("attr", "__class__"):
            return self._follow(type(value), rest, use, "")
        if hasattr(type(value), "fingerprint_parts"):
            return self._walker.value(value, name)
        if how in ("get", "setdefault") and not (isinstance(value, dict) and not _own_definitions(type(value), how)):
            return self._follow(value, (("attr", how),), Use(use.name, "call"), name)
        if how != "attr":
            return self._item(value, how, key, rest, use, name)
        if isinstance(value, CONTAINERS) and not _own_definitions(type(value), key) and key not in attributes(value):
            return self._container_method(value, key, use, name)
        return self._attribute(value, key, rest, use, name)

    def _arrive(self, value: Any, use: Use, name: str) -> str:
        if use.action in ("call", "tell") and isinstance(value, FunctionType):
            return self._walker.function(value)
        is_handed_on = use.to == HANDED_ON
        if use.action == "pass":
            callee, place = self._peek(use.to[0]), use.to[1]
            is_handed_on = isinstance(callee, type) and not origins.is_library_class(callee)
            if isinstance(callee, MethodType):
                callee, place = callee.__func__, place + 1 if isinstance(place, int) else place
            if isinstance(callee, FunctionType) and not origins.is_library_function(inspect.unwrap(callee)):
                return self._walker.bound(callee, place, value, name)
        if is_handed_on and isinstance(value, CONTAINERS) and began_empty(value) and self._survey:
            self._survey.note_handed_on(value, use)
        return self._whole(value, use, name)

    def _whole(self, value: Any, use: Use, name: str) -> str:
        if survey := self._survey:
            if origins.is_library_class(type(value)) and changes_library_object(value, use):
                survey.note_write(value, ANY, use)
            elif use.action != "tell" and not callable(value):
                survey.reads.add(survey.place(value))
            if is_moved_on(value, use):
                survey.note_write(value, ANY, use)
        try:
            return self._walker.value(value, name)
        except Unreadable:
            if use.action in ("tell", *WRITES) and _is_only_a_library_object(value):
                return origins.library_name(type(value))  # It is told something, and asked nothing.
            raise

    def _in_module(self, module: ModuleType, path: tuple[Hop, ...], use: Use) -> str:
        (how, key), names = path[0], vars(module)
        key = key if how == "attr" else how
        if module is sys and key == "modules" and len(path) > 1:
            raise Unreadable(_FINDS_BY_NAME)
        if module is os and key in ("environ", "getenv"):
            return self._in_environment(path[1:], use)
        if origins.is_library_module(module):
            return module.__name__
        if key in _OF_THE_FILE:
            return ""
        if key not in names and (key.startswith("__") or "__getattr__" in names):
            return self._walker.value(module)
        if how != "attr":
            return self._slot(names, key, names.get(key, ABSENT), (), Use(use.name, "call"), key)
        return self._slot(names, key, names.get(key, ABSENT), path[1:], use, key)

    def _in_environment(self, path: tuple[Hop, ...], use: Use) -> str:
        """A variable counts if the code names it. All of them would differ between any two terminals."""
        how, name = path[0] if path and path[0][0] != "attr" else ("attr", ANY)
        if how in ("item", "get") and isinstance(name, str) and not is_secret_name(name):
            return self._slot(os.environ, name, os.environ.get(name, ABSENT), path[1:], use, name)
        is_only_the_call = not path and use.action in ("call", "tell")  # Of `getenv`, whose name is a use of its own.
        self._walker.environment.is_searched |= name is ANY and not is_only_the_call and use.action not in WRITES
        if self._survey:
            self._note(self._survey, os.environ, name, path if name is ANY else path[1:], use)
        return ""

    def _container_method(self, container: Any, method: str, use: Use, name: str) -> str:
        if method in _ADDING or method in _CHANGING or method in _TAKING:
            self._state.note_container(container, "fill" if method in _ADDING else "change")
            if self._survey:
                self._survey.note_write(container, ANY, use)
            if method not in _TAKING or use.action == "tell":
                return ""
        if self._survey:
            self._survey.reads.add(self._survey.place(container))
        return self._walker.value(container, name)

    def _item(self, owner: Any, how: str, key: Any, rest: tuple[Hop, ...], use: Use, name: str) -> str:
        kind = type(owner)
        if not isinstance(owner, dict | list) or any(_own_definitions(kind, it) for it in _ITEM_METHODS):
            return self._whole(owner, use, name)
        self._state.is_nested |= bool(rest) and _writes(use, rest)
        if survey := self._survey:
            part = key if isinstance(owner, dict) else ANY
            if how == "setdefault":
                survey.note_write(owner, part, use, is_caching=True)
            if how != "setdefault" or use.action != "tell" or rest:
                self._note(survey, owner, part, rest, use)
        if how == "setdefault" or (isinstance(owner, defaultdict) and how == "item"):
            self._state.note_container(owner, "fill")
            if how == "setdefault" and use.action == "tell" and not rest:
                return ""
        if key is ANY or (isinstance(owner, list) and not (type(key) is int and 0 <= key < len(owner))):
            return self._any_item(owner, rest, use, name)
        if use.action in WRITES and not rest:
            value = owner.get(key, ABSENT) if isinstance(owner, dict) else owner[key]
            return self._slot(owner, key, value, rest, use, name)
        contents = self._state.contents(owner) if self._state.is_written(owner) else owner
        if isinstance(contents, dict):
            value = contents.get(key, ABSENT)
        else:
            value = contents[key] if key < len(contents) else ABSENT
        if value is ABSENT and isinstance(owner, defaultdict) and not _writes(use, rest):
            return self._walker.value(owner.default_factory)
        part = self._follow(value, rest, use, key if isinstance(key, str) else name)
        return "" if part == "absent" and _writes(use, rest) else part

    def _any_item(self, owner: Any, rest: tuple[Hop, ...], use: Use, name: str) -> str:
        if use.action in WRITES and not rest:
            self._state.note_container(owner, use.action)
            return ""
        inner = self._objects_in(owner, rest, use, name) if rest and use.action not in ("read", "pass") else []
        if _writes(use, rest) and all(isinstance(item, CONTAINERS) for item in self._items_of(owner)):
            return checksum(*dict.fromkeys(filter(None, inner)))
        return checksum(*inner, self._walker.value(owner, name))

    def _objects_in(self, container: Any, path: tuple[Hop, ...], use: Use, name: str) -> list[str]:
        """Follows the items that the code may write to, or call a method of."""
        writes = _writes(use, path)
        self._state.is_nested |= writes
        items = [item for item in self._items_of(container) if writes or not origins.is_library_class(type(item))]
        return [self._follow(item, path, use, name) for item in items]

    def _items_of(self, container: Any) -> list[Any]:
        contents = self._state.contents(container) if self._state.is_written(container) else container
        return list(islice(contents.values() if isinstance(contents, dict) else contents, _MOST_ITEMS_WRITTEN))

    def _attribute(self, owner: Any, key: str, rest: tuple[Hop, ...], use: Use, name: str) -> str:
        if isinstance(owner, type):
            return self._class_attribute(owner, key, rest, use, name)
        kind, own = type(owner), attributes(owner)
        plain_holder = isinstance(owner, FunctionType) or kind.__name__ in ("SimpleNamespace", "Namespace")
        if (origins.is_library_class(kind) and not plain_holder) or _own_definitions(kind, "__getattribute__"):
            return self._whole(owner, use, name)
        definitions = _own_definitions(kind, key)
        code = [fn for each in definitions for fn in functions_in(each)]
        computed = bool(definitions) and isinstance(definitions[0], property | functools.cached_property)
        is_set = use.action in WRITES and not rest
        if not computed and (is_set or self._state.slot(owner, key, own.get(key, ABSENT)) is not ABSENT):
            part = self._slot(owner, key, own.get(key, ABSENT), rest, use, key)
            runs_code = any(hasattr(type(it), "__set__") for it in definitions) or (is_set and _checks_writes(kind))
            return checksum(part, self._walker.value(owner, name)) if runs_code else part
        if code and not isinstance(definitions[0], staticmethod):
            receiver = kind if isinstance(definitions[0], classmethod) else owner
            return checksum(*(self._walker.function(fn) + self._walker.bound(fn, 0, receiver, name) for fn in code))
        # Until some step gives the instance a value of its own, the class's is read.
        if self._survey:
            self._note(self._survey, owner, key, rest, use)
        if definitions and not hasattr(type(definitions[0]), "__get__"):
            holder = next(base for base in kind.__mro__ if key in vars(base))
            return self._slot(holder, key, definitions[0], rest, use, key)
        if self._state.is_written_at(owner, key) and not (definitions or _own_definitions(kind, "__getattr__")):
            return "absent"
        return self._walker.value(owner, name)

    def _class_attribute(self, kind: type, key: str, rest: tuple[Hop, ...], use: Use, name: str) -> str:
        if key == "__subclasses__":
            raise Unreadable("which finds classes that no code names")
        holder = next((base for base in kind.__mro__ if key in vars(base)), kind)
        value = vars(holder).get(key, ABSENT)
        if origins.is_library_class(holder) or issubclass(kind, Enum):
            return self._walker.value(kind)
        if isinstance(value, classmethod):
            return checksum(self._walker.bound(value.__func__, 0, kind, name), self._walker.value(kind))
        if hasattr(type(value), "__get__") or (value is ABSENT and use.action not in WRITES):
            return self._walker.value(kind)
        return self._slot(holder, key, value, rest, use, key)

    def _peek(self, name: Name) -> Any:
        """What a name that is called stands for, where that is plain to see."""
        value = self._variable(name)[2]
        for how, key in name.path:
            if how != "attr" or value is ABSENT:
                return ABSENT
            if isinstance(value, ModuleType):
                value = vars(value).get(key, ABSENT)
            elif origins.is_library_class(type(value)):
                return ABSENT
            elif key in (own := attributes(value)):
                value = own[key]
            elif len(found := _own_definitions(type(value), key)) == 1 and isinstance(found[0], FunctionType):
                value = MethodType(found[0], value)
            else:
                return ABSENT
        return value


def uses_of_parameter(fn: FunctionType, place: int | str) -> tuple[str, tuple[Use, ...]] | None:
    """`None` if the argument goes into `*args` or `**kwargs`."""
    code = fn.__code__
    names = parameters(code)
    name = names[place] if isinstance(place, int) and place < code.co_argcount else place
    return (name, read_code(code).by_parameter[name]) if isinstance(name, str) and name in names else None


def class_level_writes(fn: FunctionType) -> Iterator[Use]:
    """What a method adds to or counts in an attribute of `self` or `cls`, which may be the class's own."""
    _, uses = uses_of_parameter(fn, 0) or ("", ())
    for use in uses:
        path = use.name.path
        if path and _writes(use, path) and (len(path) > 1 or (use.action == "count" and use.name.root == "cls")):
            yield use


def _writes(use: Use, path: tuple[Hop, ...]) -> bool:
    return use.action in WRITES or (bool(path) and path[-1][0] == "attr" and path[-1][1] in _ADDING | _CHANGING)


def _own_definitions(kind: type, name: str) -> list[Any]:
    """In the user's classes, up to the first that a library defines."""
    found = []
    for base in kind.__mro__:
        if name in vars(base):
            if origins.is_library_class(base) or isinstance(vars(base)[name], MemberDescriptorType):
                break
            found.append(vars(base)[name])
    return found


def _checks_writes(kind: type) -> bool:
    validates = issubclass(kind, BaseModel) and kind.model_config.get("validate_assignment")
    return bool(validates or _own_definitions(kind, "__setattr__") or _own_definitions(kind, "__delattr__"))


def _is_only_a_library_object(value: Any) -> bool:
    holds_code = isinstance(value, BaseModel | FunctionType | MethodType | functools.partial | type)
    return origins.is_library_class(type(value)) and not holds_code and not is_workflow(value)


def _finds_by_name(value: Any) -> bool:
    return any(value is each for each in _BY_COMPUTED_NAME)


def _imported(fn: FunctionType, module: str, level: int, names: tuple[str, ...] | None) -> Any:
    """One of the user's modules is imported now, as the function is about to do. A library is left alone."""
    package = module.partition(".")[0]
    if not level and origins.is_library_package(package):
        return {"importlib": importlib, "os": os, "sys": sys}.get(module, ABSENT)
    try:
        return __import__(module, fn.__globals__, None, names or (), level)
    except (Exception, SystemExit) as error:
        raise Unreadable(f"which cannot be imported ({type(error).__name__})") from error
