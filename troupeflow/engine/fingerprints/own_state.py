"""The logs, counters and caches that the code itself changes, and what stands for them in a fingerprint.

What is only written counts for nothing, and nor does a counter. What is written and also read, such as a conversation
that begins with a prompt, counts as it was when a fingerprint first met it, which is before its step first ran.
"""

import copy
import sys
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType
from typing import Any

ABSENT: Any = type("Absent", (), {})()
COUNTER = "a counter"
CONTAINERS = (list, dict, set, deque, bytearray)
_WHOLE, _EMPTY = object(), object()


@dataclass
class _Beginning:
    holder: Any
    value: Any
    writers: dict[str, CodeType] = field(default_factory=dict)


_beginnings: dict[tuple[int, Any], _Beginning] = {}
_lock = threading.RLock()
_sweep_at = 64


def at_first_sight(holder: Any, take: Callable[[], Any], key: Any = _WHOLE, writer: CodeType | None = None) -> Any:
    with _lock:
        known = _beginnings.get((id(holder), key))
        # A cell that is run again defines the writer anew, and most likely the variable with it.
        if known is None or (writer and known.writers.get(writer.co_qualname, writer) is not writer):
            _sweep()
            known = _beginnings[id(holder), key] = _Beginning(holder, take())
        if writer:
            known.writers[writer.co_qualname] = writer
        return known.value


def began_empty(container: Any) -> bool:
    return (id(container), _EMPTY) in _beginnings or (not container and at_first_sight(container, lambda: True, _EMPTY))


def _sweep() -> None:
    """Forget what nothing else holds. A list or a dict takes no weak reference."""
    global _sweep_at
    if len(_beginnings) >= _sweep_at:
        ours = Counter(identity for identity, _ in _beginnings)
        for place in [it for it, known in _beginnings.items() if sys.getrefcount(known.holder) <= ours[it[0]] + 1]:
            del _beginnings[place]
        _sweep_at = 2 * len(_beginnings) + 64


class OwnState:
    """What the code of one fingerprint is known to write."""

    def __init__(self) -> None:
        self.outdated = False
        """Something was read before it turned out to be written."""
        self.is_nested = False
        self.idle = False
        """The walk is in a method that nothing calls, whose writes never happen."""
        self._words: set[str] = set()
        self._idle_methods: set[str] = set()
        self._actions: defaultdict[int, dict[Any, set[str]]] = defaultdict(dict)
        self._consulted: set[int] = set()

    def begin_pass(self) -> None:
        self.outdated, self._consulted, self._idle_methods = False, set(), set()

    def note_words(self, words: frozenset[str]) -> None:
        if not self.idle:
            self._words |= words
            self.outdated |= not self._idle_methods.isdisjoint(words)

    def may_be_called(self, method: str) -> bool:
        if method.startswith("__") or method in self._words:
            return True
        self._idle_methods.add(method)
        return False

    def note_slot(self, holder: Any, key: Any, value: Any, action: str, writer: CodeType) -> None:
        """A variable, an attribute or an item with a fixed key."""
        if not self.idle:
            at_first_sight(holder, lambda: copy.copy(value) if isinstance(value, CONTAINERS) else value, key, writer)
            self._note(holder, key, action)

    def note_container(self, container: Any, action: str) -> None:
        if not self.idle:
            at_first_sight(container, lambda: _contents(container))
            self._note(container, _WHOLE, action)

    def _note(self, holder: Any, key: Any, action: str) -> None:
        actions = self._actions[id(holder)].setdefault(key, set())
        if action not in actions:
            actions.add(action)
            self.outdated |= id(holder) in self._consulted

    def is_written(self, holder: Any) -> bool:
        self._consulted.add(id(holder))
        return id(holder) in self._actions

    def is_written_at(self, holder: Any, key: Any) -> bool:
        return self.is_written(holder) and key in self._actions[id(holder)]

    def slot(self, holder: Any, key: Any, value: Any) -> Any:
        if not self.is_written(holder) or not (actions := self._actions[id(holder)].get(key)):
            return value
        if actions == {"count"} and (value is ABSENT or isinstance(value, int | float)):
            return COUNTER
        return at_first_sight(holder, lambda: value, key)

    def slots(self, holder: Any, values: dict[Any, Any]) -> dict[Any, Any]:
        if not self.is_written(holder):
            return values
        written = [key for key in self._actions[id(holder)] if key is not _WHOLE]
        # They go last, so that it makes no difference whether the code has added one yet.
        counted = {key: value for key, value in values.items() if key not in written}
        counted |= {key: self.slot(holder, key, values.get(key, ABSENT)) for key in written}
        return counted

    def contents(self, container: Any) -> Any:
        """As a new dict or list."""
        now = _contents(container)
        if not self.is_written(container):
            return now
        if actions := self._actions[id(container)].get(_WHOLE):
            first = at_first_sight(container, lambda: now)
            if isinstance(container, Counter | defaultdict) and actions <= {"count", "fill"} and "count" in actions:
                now = {}
            elif actions != {"fill"} or isinstance(container, set) or getattr(container, "maxlen", None):
                now = first
            elif isinstance(now, dict):  # What it began with is not overwritten, so an edit of that shows at once.
                now = {key: now.get(key, ABSENT) for key in first}
            else:
                now = list(islice(now, len(first)))
        if isinstance(now, dict):
            return self.slots(container, now)
        return [self.slot(container, n, item) for n, item in enumerate(now)]


def _contents(container: Any) -> Any:
    return dict(container.items()) if isinstance(container, dict) else list(container)
