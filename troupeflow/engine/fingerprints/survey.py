"""What a walk meets on its way, from which a fork learns what a step depends on besides its own definition."""

import io
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from troupeflow.engine.fingerprints.libraries import is_plumbing
from troupeflow.engine.fingerprints.stack import ANY, WRITES, Use

Place = tuple[int, Any]
"""An object's id, with a variable, an attribute or a key of it. `ANY` stands for all of it."""

_ADDS = frozenset(("append", "extend", "add", "insert", "update", "setdefault"))
_STORES = re.compile(r"a?(add_(texts|documents|messages?)|put|put_nowait|upsert|write)")
_CHANGES = re.compile(
    r"a?(add|append|clear|delete|execute(many|script)?|extend|fit|insert|load|remove|set|update)(_\w+)?"
)
_CHANGES_ITS_ARGUMENT = re.compile(r"heap(push|pop|ify|replace|pushpop)|insort\w*|shuffle|(set|del)(attr|item)|next")


@dataclass(frozen=True)
class Write:
    name: str
    """As the code spells it."""
    is_caching: bool
    """It fills what it has found to be empty, so whoever shares this code can do without it."""


@dataclass
class Survey:
    words: set[str] = field(default_factory=set)
    """The names that the code spells out."""
    classes: set[type] = field(default_factory=set)
    """The user's."""
    borrowed: list[Any] = field(default_factory=list)
    """Functions, classes and modules of libraries."""
    writes: dict[Place, Write] = field(default_factory=dict)
    handed_on: dict[Place, Write] = field(default_factory=dict)
    """Containers that began empty, and that the code returns or stores, so that their use cannot be followed."""
    reads: set[Place] = field(default_factory=set)
    counted: set[Place] = field(default_factory=set)
    """All that enters the fingerprint, whether or not the code is seen to read it."""
    _alive: list[Any] = field(default_factory=list)

    def place(self, holder: Any, key: Any = ANY) -> Place:
        self._alive.append(holder)  # Or a later object could have its id.
        return id(holder), key

    @property
    def likely_writes(self) -> dict[Place, Write]:
        """An empty list is seldom a constant, so code that hands one on and adds to something is taken to fill it."""
        return self.writes if self.words.isdisjoint(_ADDS) else self.handed_on | self.writes

    def note_write(self, holder: Any, key: Any, use: Use, is_caching: bool = False) -> None:
        if (place := self.place(holder, key)) not in self.writes or not is_caching:
            self.writes[place] = Write(_variable_of(use), is_caching)

    def note_handed_on(self, container: Any, use: Use) -> None:
        self.handed_on[self.place(container)] = Write(_variable_of(use), is_caching=False)


def _variable_of(use: Use) -> str:
    """Without the method that is called on it."""
    return (use.name.owner if use.action in ("call", "tell") else use.name).spelled


def overlaps(place: Place, others: Iterable[Place]) -> bool:
    return any(holder == place[0] and (ANY in (key, place[1]) or key == place[1]) for holder, key in others)


def changes_library_object(value: Any, use: Use) -> bool:
    """As `index.add_texts(…)` does. Their code is not read, so this goes by the method's name."""
    is_outside = isinstance(value, PurePath | io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO)
    if is_outside or (is_plumbing(value) and "Queue" not in type(value).__name__):
        return False
    method = str(use.name.path[-1][1]) if use.name.path else ""
    is_told = use.action == "tell" and _CHANGES.fullmatch(method)
    return bool(use.action in WRITES or is_told or (use.action in ("call", "tell") and _STORES.fullmatch(method)))


def is_moved_on(value: Any, use: Use) -> bool:
    """Whether the use both reads and changes it, as a draw does a seeded generator, and `heappop` a list."""
    if isinstance(value, random.Random) or type(value).__module__ == "numpy.random._generator":
        return not isinstance(value, random.SystemRandom)
    if use.action != "pass":
        return False
    callee, place = use.to
    called = str(callee.path[-1][1] if callee.path else callee.root)
    return isinstance(value, io.StringIO | io.BytesIO) or bool(place == 0 and _CHANGES_ITS_ARGUMENT.fullmatch(called))
