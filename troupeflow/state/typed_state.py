"""The keys that a user's state class adds: their types and their reducers."""

import contextlib
import copy
import dataclasses
import functools
import operator
import warnings
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any, NotRequired, Required, get_args, get_origin, get_type_hints

from langchain_core.messages import convert_to_messages
from langgraph.channels import AnyValue, BaseChannel, EphemeralValue, LastValue, Topic, UntrackedValue
from langgraph.graph import StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import Overwrite
from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from troupeflow.state.errors import UsageError, faults_of
from troupeflow.state.graph_state import WorkflowState
from troupeflow.state.text import shorten
from troupeflow.state.typed.annotations import conform
from troupeflow.state.typed.held import SECRET_TYPES
from troupeflow.state.values import as_data, gist_of, restore

Values = Mapping[str, Any]
Update = tuple[str, Any]
OWN_KEY_REMEDY = "Add a key of another name to the state class. The task is in `context.workspace.task`."


def schema_class(name: str, keys: Mapping[str, Any]) -> Any:
    return TypedDict(name, dict(keys), total=False)  # type: ignore[operator]


def added_keys(state: object) -> dict[str, Any]:
    keys = get_type_hints(state, include_extras=True) if isinstance(state, type) else {}
    if not keys.keys() >= WorkflowState.__annotations__.keys():
        raise UsageError(f"state={state!r} is not a subclass of WorkflowState", "Derive it from WorkflowState.")
    added = {key: hint for key, hint in keys.items() if key not in WorkflowState.__annotations__}
    for key in (key for key in added if key in vars(state)):
        cause = f"the state's key '{key}' has a default, which a TypedDict does not use"
        raise UsageError(cause, f"Remove it, and pass initial={{'{key}': …}}.")
    return {key: get_args(it)[0] if get_origin(it) in (Required, NotRequired) else it for key, it in added.items()}


def holds_secret(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(holds_secret, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(holds_secret, value))
    if dataclasses.is_dataclass(value):
        return any(holds_secret(getattr(value, it.name, None)) for it in dataclasses.fields(value))
    return isinstance(value, SECRET_TYPES) or (isinstance(value, BaseModel) and holds_secret(dict(value)))


def _alike(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(
            first == second or as_data(second) == (first if first is ... else as_data(first))
        )
    except ValueError:  # An array has no single answer, and an object no stored form.
        return True


def _added(old: Any, new: Any) -> Any:
    if isinstance(new, Mapping):
        return {key: item for key, item in new.items() if key not in old or old[key] != item}
    return new[len(old) :] if isinstance(new, list | tuple | str) else new - old


def _dropped(given: Any, kept: Any) -> Iterator[Any]:
    if isinstance(given, dict) and isinstance(kept, dict):
        yield from (key for key in given if key not in kept and len(kept) < len(given))
        yield from (key for name in given if name in kept for key in _dropped(given[name], kept[name]))
    elif isinstance(given, list | tuple) and isinstance(kept, list | tuple):
        yield from (key for pair in zip(given, kept, strict=False) for key in _dropped(*pair))


def _overwrites(update: Any) -> bool:
    """LangGraph also takes an `Overwrite` in its two forms as JSON."""
    mark = "__overwrite__"
    as_json = isinstance(update, dict) and (update.keys() == {mark} or str(update.get("type")) == mark)
    return as_json or isinstance(update, Overwrite)


def _unshared(value: Any) -> Any:
    """With containers of its own, which a reducer may change in place. What they hold may not allow a copy."""
    if type(value) is dict:
        return {key: _unshared(item) for key, item in value.items()}
    if type(value) is list:
        return [_unshared(item) for item in value]
    return copy.copy(value) if isinstance(value, list | dict | set | deque) else value


@functools.lru_cache(64)
def typed_state(*classes: type) -> "TypedState":
    """Nested workflows may each name a class. They share one state, with the keys of all."""
    hints: dict[str, Any] = {}
    for state in classes:
        for key, hint in added_keys(state).items():
            if hints.setdefault(key, hint) != hint:
                raise UsageError(f"two state classes give the key '{key}' different types", "Use one class for both.")
    return TypedState(hints)


class TypedState:
    """Updates go through LangGraph's own channels, so a reducer means here what it means in a graph."""

    def __init__(self, hints: dict[str, Any]) -> None:
        self.hints = hints
        self._channels: dict[str, BaseChannel[Any, Any, Any]] = {}
        if hints:
            graph = StateGraph(schema_class("State", hints))
            for key in graph.managed:
                cause = f"the state's key '{key}' is a managed value of LangGraph, which a workflow does not fill"
                raise UsageError(cause, "Remove it. Each loop has a limit of its own, such as `max_rounds`.")
            self._channels = graph.channels
        self.tracked = {key for key in hints if not isinstance(self._channels[key], UntrackedValue)}
        """The keys that LangGraph would store."""

    def warn_of_fleeting(self, keys: Container[str], so: str) -> None:
        """Of those `keys` that LangGraph empties after each node."""
        for key, it in self._channels.items():
            is_fleeting = isinstance(it, EphemeralValue | AnyValue) or (isinstance(it, Topic) and not it.accumulate)
            if is_fleeting and key in keys:
                cause = f"LangGraph empties the key '{key}' after each node, and a workflow has nodes of its own"
                warnings.warn(f"{cause}, so {so}. Use a plain key or a reducer.", stacklevel=1)

    def known(self, key: object, used_as: str) -> str:
        if isinstance(key, str) and key in WorkflowState.__annotations__:
            raise UsageError(f"{used_as} {key!r}, which the workflow keeps for itself", OWN_KEY_REMEDY)
        if not isinstance(key, str) or key not in self._channels:
            listed = f"Its keys are: {', '.join(self.hints)}." if self.hints else "Pass state=YourState."
            raise UsageError(f"{used_as} {key!r}, which is not a key of the state", listed)
        return key

    def has_reducer(self, key: str) -> bool:
        return not isinstance(self._channels[key], LastValue)

    def is_pure(self, key: str) -> bool:
        """Whether the key is known to have no reducer that changes a value in place."""
        is_known = getattr(self._channels[key], "operator", None) in (operator.add, add_messages)
        return is_known or not self.has_reducer(key)

    def values_in(self, state: Mapping[str, Any]) -> dict[str, Any]:
        return {key: state[key] for key in self.hints if key in state}

    def load(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The keys' values from their encoded form. A key with a reducer starts out empty, if its type can be."""
        empty = {key: channel.from_checkpoint(channel.checkpoint()) for key, channel in self._channels.items()}
        values = {key: copy.copy(channel.get()) for key, channel in empty.items() if channel.is_available()}
        return values | {key: self.typed(key, data) for key, data in stored.items() if key in self._channels}

    def typed(self, key: str, data: Any) -> Any:
        """An encoded update as its key's type. One that only the reducer understands stays as it is."""
        value = restore(data)
        try:
            return self._fitted(key, value)
        except ValidationError:
            return value

    def check(self, key: str, data: Any, current: Callable[[], Values]) -> None:
        """Raise `ValueError` unless the update has its key's type, or gives that through the reducer."""
        try:
            self._fitted(key, restore(data))
        except NotImplementedError:
            raise ValueError(f"the state's key '{key}' takes messages") from None
        except ValidationError as error:
            try:
                reduced = self.fold(current(), [(key, restore(data))])[key]
                if conform(reduced, self.hints[key]) != reduced:
                    raise error
            except Exception:
                shown, faults = shorten(repr(restore(data)), 80), faults_of(error.errors())
                raise ValueError(f"{shown} does not fit the state's key '{key}' ({faults})") from None

    def dropped_keys(self, key: str, data: Any) -> list[Any]:
        """Those of the update's dicts that their `TypedDict` does not name."""
        return list(_dropped(restore(data), self.typed(key, data))) if isinstance(data, dict | list) else []

    def reduces_alike(self, key: str, data: Any) -> bool:
        """Whether the key's reducer, given the same update twice, gives the same value."""
        if getattr(self._channels[key], "operator", None) is None or self.is_pure(key):
            return True
        try:
            return _alike(*(self.fold({}, [(key, self.typed(key, data))])[key] for _ in range(2)))
        except Exception:  # It may need an earlier value.
            return True

    def loses_fields(self, key: str, data: Any, current: Callable[[], Values]) -> bool:
        """Whether the reducer would take a dict as a change to the old object, but is given a whole new one."""
        if not (self.has_reducer(key) and isinstance(given := restore(data), dict)):
            return False
        if isinstance(typed := self.typed(key, data), dict):
            return False
        try:
            patched, whole = (self.fold(current(), [(key, it)])[key] for it in (given, typed))
        except Exception:  # It takes no dict.
            return False
        return isinstance(patched, type(typed)) and not _alike(patched, whole)

    def fold(self, values: Values, updates: Iterable[Update]) -> dict[str, Any]:
        channels: dict[str, BaseChannel[Any, Any, Any]] = {}
        for key, update in updates:
            if key not in channels:
                channel = self._channels[key]
                if key in values or channel.is_available():  # A reducer may change the old value in place.
                    old = values[key] if key in values else channel.get()
                    channels[key] = channel.from_checkpoint(old if self.is_pure(key) else copy.deepcopy(old))
                else:
                    channels[key] = channel.copy()
            is_first = isinstance(update, Overwrite) and not channels[key].is_available()
            channels[key].update([update.value if is_first else update])  # An empty channel would keep the wrapper.
        return {**values, **{key: channel.get() for key, channel in channels.items()}}

    def merged(self, values: Values, updates: Iterable[Update]) -> list[Update]:
        """The same updates as one for each key, where its reducer allows that."""
        by_key: dict[str, list[Update]] = {}
        for update in updates:
            by_key.setdefault(update[0], []).append(update)
        return [each for key, several in by_key.items() for each in self._as_one(key, values, several)]

    def replacing(self, values: Values, filled: Container[str] = ()) -> dict[str, Any]:
        """The updates that set keys to `values`, past their reducers. `filled` are keys known to have a value now."""

        def is_reduced(key: str) -> bool:
            return self.has_reducer(key) and (key in filled or self._channels[key].is_available())

        own = {key: _unshared(value) if self.has_reducer(key) else value for key, value in values.items()}
        return {key: Overwrite(value) if is_reduced(key) else value for key, value in own.items()}

    def restoring(self, keys: Iterable[str], old: Values, now: Values) -> dict[str, Any]:
        """The updates that take `keys` back to `old`. A channel cannot be emptied, so one that was gets `None`."""
        values = {key: old.get(key) for key in keys}
        for key in (key for key in values if key not in old and self.has_reducer(key)):
            with contextlib.suppress(Exception):  # Few reducers can add to `None`.
                is_neutral = self.fold({key: (empty := type(now[key])())}, [(key, now[key])])[key] == now[key]
                values[key] = empty if is_neutral else None
        return self.replacing(values, now)

    def changed(self, old: Values, new: Values) -> dict[str, Any]:
        """The keys of `new` that differ from `old` by more than being stored and read again."""
        return {key: it for key, it in self.values_in(new).items() if not _alike(old.get(key, ...), it)}

    def updates_between(self, old: Values, new: Values) -> dict[str, Any]:
        """Updates that lead from `old` to `new`. An `Overwrite` would undo a parallel node's, so it comes last."""
        updates = self.replacing(new, old)
        for key, value in new.items():
            with contextlib.suppress(Exception):  # The guess may be of a type that the reducer refuses.
                if self.has_reducer(key) and self.fold(old, [(key, more := _added(old[key], value))])[key] == value:
                    updates[key] = more
        return updates

    def takes_messages(self, key: str) -> bool:
        return getattr(self._channels[key], "operator", None) is add_messages

    def _as_one(self, key: str, values: Values, updates: list[Update]) -> list[Update]:
        if any(_overwrites(update) for _, update in updates):  # LangGraph would drop what follows it in one superstep.
            return list(self.replacing({key: self.fold(values, updates)[key]}, values).items())
        if len(updates) == 1 or not self.has_reducer(key):
            return updates[-1:]
        try:
            one = [(key, self.fold({key: updates[0][1]}, updates[1:])[key])]
            return one if self.fold(values, one)[key] == self.fold(values, updates)[key] else updates
        except Exception:  # The reducer's two sides differ in type, as when it adds one item to a list.
            return updates

    def _fitted(self, key: str, value: Any) -> Any:
        if self.takes_messages(key):
            return convert_to_messages(value if isinstance(value, list) else [value])
        try:
            return conform(value, self.hints[key])
        except ValidationError:
            if (gist := gist_of(value)) is value:
                raise
            return conform(gist, self.hints[key])
