"""Goes through a value and all that it leads to, and gives one checksum."""

import dataclasses
import functools
import hashlib
import inspect
import marshal
import os
import sys
from collections.abc import Callable
from enum import Enum
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from troupeflow.engine.fingerprints import classes, libraries, origins
from troupeflow.engine.fingerprints.bytecode import parameters
from troupeflow.engine.fingerprints.environment import Environment
from troupeflow.engine.fingerprints.following import Follower, class_level_writes, uses_of_parameter
from troupeflow.engine.fingerprints.masking import Masking, checksum, doubt_about
from troupeflow.engine.fingerprints.own_state import ABSENT, CONTAINERS, OwnState
from troupeflow.engine.fingerprints.refusal import NoFingerprint, Unreadable
from troupeflow.engine.fingerprints.stack import Name, Use
from troupeflow.engine.fingerprints.survey import Survey
from troupeflow.engine.fingerprints.uses import read_code

_MOST_OBJECTS = 100_000
_MOST_PASSES = 8
_MANY_ITEMS = 64
_SIMPLE = frozenset((type(None), bool, float, complex, type(...), type(NotImplemented), range))
_PLAIN_HOLDERS = frozenset((tuple, list, dict))
_EMPTY: dict[type, str] = {kind: checksum(kind.__name__) for kind in _PLAIN_HOLDERS}
_tables: dict[tuple[Any, ...], str] = {}


def digest(value: Any, masking: Masking | None = None, survey: Survey | None = None) -> str:
    """A text that changes when `value`, or the code and constants that it leads to, are edited.

    It is the same in every process of one Python version. Raises `NoFingerprint` where there is no telling.
    """
    state, masking = OwnState(), masking or Masking()
    for _ in range(_MOST_PASSES):
        state.begin_pass()
        walk = _Walk(state, masking, survey)
        try:
            found = walk.value(value) + walk.variables()
        except Unreadable as what:
            walk.refusals.append(NoFingerprint(f"it holds {what}"))
        except RecursionError:
            raise NoFingerprint("what it uses is nested too deeply to read") from None
        except NoFingerprint:
            raise
        except Exception as error:  # Any object's own code may run here. The error's text may hold a secret.
            raise NoFingerprint(f"reading what it uses raised {type(error).__name__}") from error
        if not state.outdated:
            if walk.refusals:
                raise walk.refusals[0]
            return checksum(found)[:20]
    raise NoFingerprint("the code that it uses is too entangled to tell its logs from its data")


class _Walk:
    def __init__(self, state: OwnState, masking: Masking, survey: Survey | None = None) -> None:
        self.state, self._masking, self.survey = state, masking, survey
        self.refusals: list[NoFingerprint] = []
        self.environment = Environment()
        # Each keeps its object alive, or a later one could have its id.
        self._seen: dict[tuple[Any, ...], tuple[Any, str | Unreadable]] = {}
        self._depth = self._inside_code = 0

    def variables(self) -> str:
        """Call it last, when all that the code spells is known."""
        return "".join(self._named(os.environ, spelled)) if (spelled := self.environment.spelled()) else ""

    def _once(self, key: tuple[Any, ...], held: Any, parts: Callable[[], Any]) -> str:
        key = (*key, self.state.idle)
        if known := self._seen.get(key):
            if isinstance(known[1], Unreadable):
                raise Unreadable(*known[1].args)
            return known[1]
        if len(self._seen) > _MOST_OBJECTS:
            raise NoFingerprint(f"what it uses has over {_MOST_OBJECTS:,} parts")
        self._seen[key] = (held, f"the one at depth {self._depth}")
        self._depth += 1
        try:
            found = checksum(*parts())
        except Unreadable as what:
            self._seen[key] = (held, what)
            raise
        finally:
            self._depth -= 1
        self._seen[key] = (held, found)
        return found

    def value(self, value: Any, name: str = "") -> str:
        """`name` is what the value is called, which may show it to be a secret."""
        kind = type(value)
        if kind is str:
            self.environment.texts.add(value)
            return self._masking.text(value, name)
        if kind is int:
            return hex(value)
        if kind in _SIMPLE:
            return repr(value)
        if kind is bytes:
            short = len(value) < 4096
            return "b" + (
                self._masking.text(value.decode("latin-1"), name) if short else hashlib.sha256(value).hexdigest()
            )
        if self.survey:
            self._note(self.survey, value)
        if kind in _PLAIN_HOLDERS:
            if len(value) > _MANY_ITEMS and (table := self._table(value, name)):
                return table
            if not value and (kind is tuple or not self.state.is_written(value)):
                return _EMPTY[kind]
        if kind is tuple:
            return checksum("tuple", *[self.value(item, name) for item in value])
        if value is ABSENT:
            return "absent"
        if isinstance(value, type) and origins.is_library_class(value):
            return _name_of_class(value)
        if kind is FunctionType:
            return checksum(self.function(value), self._handed_on(value) if self._inside_code else "")
        return self._once((id(value),), value, lambda: self._parts(value, name))

    def _note(self, survey: Survey, value: Any) -> None:
        if isinstance(value, type):
            (survey.borrowed.append if origins.is_library_class(value) else survey.classes.add)(value)
        elif isinstance(value, ModuleType) and origins.is_library_module(value):
            survey.borrowed.append(value)
        elif not self.state.idle:
            survey.counted.add(survey.place(value))

    def _handed_on(self, fn: FunctionType) -> str:
        """Code that passes a function on may be making a tool of it, whose name and docstring a model reads."""
        if origins.is_library_function(fn):
            return ""
        own = {name: it for name, it in vars(fn).items() if not name.startswith("__")}
        return self._once((id(fn),), fn, lambda: [fn.__name__, classes.docstring(fn.__doc__), *self._named(fn, own)])

    def _table(self, value: Any, name: str) -> str | None:
        """Much plain data is gone through once; after that it is only compared, which is many times faster."""
        if self.state.is_nested or self.state.is_written(value):
            return None
        try:
            key = (hashlib.sha256(marshal.dumps(value, 2)).digest(), name, self._masking.secrets)
        except ValueError:
            return None
        if key not in _tables:
            if len(_tables) > 256:
                _tables.clear()
            alone = _Walk(OwnState(), self._masking)
            if type(value) is tuple:
                return _tables.setdefault(key, checksum("tuple", *[alone.value(item, name) for item in value]))
            return _tables.setdefault(key, checksum(*alone._parts(value, name)))
        return _tables.get(key)

    def _parts(self, value: Any, name: str) -> list[str]:
        kind = type(value)
        if kind is list or kind is dict:
            return [kind.__name__, *self._contents(value, name)]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if hasattr(kind, "fingerprint_parts"):
            return [self.value(kind), self.value(value.fingerprint_parts())]
        if isinstance(value, MethodType | BuiltinFunctionType) or hasattr(kind, "__objclass__"):
            return self._method(value, name)
        if isinstance(value, functools.partial):
            return self._partial(value)
        if isinstance(value, CodeType):
            return [read_code(value).checksum]
        if isinstance(value, Enum):
            return [self.value(kind), self.value(value._name_), self.value(value._value_)]
        if code := classes.functions_in(value):
            return [kind.__name__, *map(self.function, code)]
        if origins.is_library_class(kind) and callable(value) and "__wrapped__" in (own := classes.attributes(value)):
            return [self.value(kind), self.value(own["__wrapped__"])]
        # Its own methods come first, since they say which of its attributes are logs.
        methods = [] if origins.is_library_class(kind) else classes.called_from_outside(kind)
        parts = [*[self.bound(method, 0, value, name) for method in methods], self.value(kind)]
        if classes.is_workflow(value):
            return [*parts, self.value(_workflow_parts(value))]
        if isinstance(value, (*CONTAINERS, frozenset, tuple)):
            extras = (getattr(value, "default_factory", None), getattr(value, "maxlen", None))
            return [
                *parts,
                *self._contents(value, name),
                self.value(extras),
                *self._named(value, classes.attributes(value)),
            ]
        if isinstance(value, BaseModel):
            return parts + self._named(value, libraries.model_attributes(value))
        if _holds_only_attributes(kind) or (dataclasses.is_dataclass(kind) and not libraries.is_plumbing(value)):
            return parts + self._named(value, classes.attributes(value))
        return [*parts, self.value(libraries.parts_of(value), name)]

    def _contents(self, container: Any, name: str) -> list[str]:
        contents = self.state.contents(container)
        if isinstance(contents, dict):
            return self._pairs(contents, name)
        if isinstance(container, set | frozenset):
            contents.sort(key=lambda item: str(getattr(item, "__qualname__", "")))
            return sorted([self.value(item, name) for item in contents])
        return [self.value(item, name) for item in contents]

    def _named(self, holder: Any, values: dict[str, Any]) -> list[str]:
        if self.survey and not self.state.idle:
            self.survey.counted.update(self.survey.place(holder, name) for name in values)
        return self._pairs(self.state.slots(holder, values), "")

    def _pairs(self, values: dict[Any, Any], name: str) -> list[str]:
        text, value = self._masking.text, self.value
        return [
            f"{text(key)}:{value(item, key)}" if type(key) is str else f"{value(key)}:{value(item, name)}"
            for key, item in values.items()
        ]

    def function(self, fn: FunctionType) -> str:
        return self._once((id(fn), "function"), fn, lambda: self._function(fn))

    def _function(self, fn: FunctionType) -> list[str]:
        code, library = fn.__code__, origins.is_library_function(fn)
        parts = [f"{fn.__globals__.get('__name__', '').partition('.')[0]}.{code.co_qualname}"] if library else []
        inner = [self.value(fn.__dict__["__wrapped__"])] if "__wrapped__" in fn.__dict__ else []
        if self.survey and library:
            self.survey.borrowed.append(fn)
        if library and "<" not in code.co_qualname:
            return parts + inner
        # A function that a library has made, as a decorator does, holds what the user gave it.
        reading = read_code(code)
        self.state.note_words(reading.words)
        self.environment.texts |= reading.words
        if self.survey and not library:
            self.survey.words.update(reading.words, parameters(code))
        if reading.doubtful and not library:
            self.refusals.append(NoFingerprint(f"it holds {doubt_about(reading.doubtful[0])}"))
        uses = [use for use in reading.outer if use.name.scope == "local"] if library else reading.outer
        parts += [reading.checksum] if not library or code.co_name == "<lambda>" else []
        positional = parameters(code)[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (fn.__defaults__ or ())[::-1], strict=False)) | (fn.__kwdefaults__ or {})
        self._inside_code += not library
        try:
            parts.append(Follower(self, fn, {}).all(uses))
            parts += [name + self.bound(fn, name, default, name) for name, default in defaults.items()]
        finally:
            self._inside_code -= not library
        if not library:
            annotations = fn.__annotations__
            parts.append(self.value((dict(annotations), *classes.named_in(annotations.values(), fn.__globals__))))
        return parts + inner

    def bound(self, fn: Any, place: int | str, value: Any, name: str = "") -> str:
        """What `fn` uses of `value`, when given it at this position or by this keyword."""
        if (
            not isinstance(value, (*CONTAINERS, type))
            and origins.is_library_class(type(value))
            and not hasattr(value, "__dict__")
        ):
            return self.value(value, place if isinstance(place, str) else name)

        def parts() -> list[str]:
            inner = inspect.unwrap(fn)
            found = uses_of_parameter(inner, place) if isinstance(inner, FunctionType) else None
            if found is None or (origins.is_library_function(inner) and "<" not in inner.__code__.co_qualname):
                return [self.value(value, name)]
            self._inside_code += 1
            try:
                used = Follower(self, inner, {found[0]: value}).all(found[1])
            finally:
                self._inside_code -= 1
            return [used] if inner is fn else [used, self.value(value, name)]

        return self._once((id(fn), place, id(value)), (fn, value), parts)

    def _method(self, method: Any, name: str) -> list[str]:
        owner, fn = getattr(method, "__self__", None), getattr(method, "__func__", None)
        called = getattr(method, "__name__", "")
        exported = getattr(sys.modules.get(type(owner).__module__), "__dict__", {}).get(called) is method
        if owner is None or isinstance(owner, ModuleType) or (exported and origins.is_library_class(type(owner))):
            return [origins.library_name(method)]  # Such as `random.choice`, a method of a hidden instance.
        if isinstance(fn, FunctionType) and not origins.is_library_function(fn):
            return [self.function(fn), self.bound(fn, 0, owner, name)]
        if isinstance(owner, CONTAINERS):
            # No function of the user's makes this use, and any of ours will do in its place.
            use = Use(Name("local", "it", (("attr", called),)), "read")
            return [called, Follower(self, _workflow_parts, {"it": owner}).all([use])]  # type: ignore[arg-type]
        return [called, self.value(fn), *([self.bound(fn, 0, owner, name)] if fn else []), self.value(owner, name)]

    def _partial(self, partial: "functools.partial[Any]") -> list[str]:
        fn, skipped = partial.func, 0
        if isinstance(fn, MethodType):
            fn, skipped = fn.__func__, 1
        given: list[tuple[Any, Any]] = [*enumerate(partial.args, skipped), *partial.keywords.items()]
        arguments = [f"{place}:{self.bound(fn, place, item, str(place))}" for place, item in given]
        return ["partial", *arguments, self.value(partial.func)]

    def _class(self, kind: type) -> list[str]:
        generic = getattr(kind, "__pydantic_generic_metadata__", None)
        if generic and generic["origin"]:
            return [self.value((generic["origin"], *generic["args"]))]
        declared, members, parts = classes.declaration(kind), classes.namespace(kind), [kind.__name__]
        parts += [
            self._method_of_class(kind, name, members) for name, it in members.items() if classes.functions_in(it)
        ]
        constants = {name: it for name, it in members.items() if not classes.functions_in(it)}
        if issubclass(kind, Enum):
            constants = {name: it for name, it in constants.items() if name not in kind.__members__}
        named = classes.named_in(vars(kind).get("__annotations__", {}).values(), classes.module_names(kind))
        # The order of methods is layout, and that of fields is not.
        rest = self.value((type(kind), kind.__bases__, *declared, *named))
        return [*sorted(parts), *self._named(kind, constants), rest]

    def _method_of_class(self, kind: type, name: str, members: dict[str, Any]) -> str:
        code, was_idle = classes.functions_in(members[name]), self.state.idle
        self.state.idle = was_idle or (_holds_only_attributes(kind) and not self.state.may_be_called(name))
        try:
            writes = [] if isinstance(members[name], staticmethod) else class_level_writes(code[0])
            if shared := [use for use in writes if use.name.path[0][1] in members]:
                Follower(self, code[0], {shared[0].name.root: kind}).all(shared)
            return f"{name} {type(members[name]).__name__} {' '.join(map(self.function, code))}"
        finally:
            self.state.idle = was_idle

    def _module(self, module: ModuleType) -> list[str]:
        if origins.is_library_module(module):
            return [module.__name__]
        names = vars(module)
        own = {name: it for name, it in sorted(names.items()) if name == "__getattr__" or not name.startswith("__")}
        return self._named(names, own)


_name_of_class = origins.by_class(origins.library_name)


def _workflow_parts(flow: Any) -> tuple[Any, ...]:
    asks_a_model = any(getattr(flow, name, "") is None for name in ("model", "adviser"))
    default_model = os.environ.get("TROUPEFLOW_MODEL") if asks_a_model else None
    about = (flow.kind, flow.name, flow.description, getattr(flow, "prompts", None), default_model)
    return (*about, flow.settings(), flow.rules, dict(flow.members))


@origins.by_class
def _holds_only_attributes(kind: type) -> bool:
    """It derives from no library's class that keeps data of its own."""
    bare = ("object", "ABC", "Generic", "Protocol", "Runnable", "SimpleNamespace", "Namespace")
    bases = [base for base in kind.__mro__ if origins.is_library_class(base)]
    return kind is not object and all(base.__name__ in bare or base.__module__ == "collections.abc" for base in bases)
