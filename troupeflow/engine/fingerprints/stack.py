"""Runs a function's instructions on names in place of values, to learn what it does with each name.

Whatever it does not understand is a read of the whole value, which can cost a needless run but hides no edit.
"""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from troupeflow.engine.fingerprints.bytecode import ENDS, JUMPS, Instruction
from troupeflow.engine.fingerprints.masking import secrecy

ANY = ...
"""A key that is only known when the code runs."""
Hop = tuple[Literal["attr", "item", "get", "setdefault", "each"], Any]
Action = Literal["read", "call", "tell", "pass", "keep", "has", "test", "count", "fill", "change"]
"""`tell` is a call whose result is dropped, `keep` gives it a local name, and `count` adds a fixed number."""
WRITES = ("count", "fill", "change")
LAZY, HANDED_ON = "lazy", "handed on"

_NULL = object()
_LOADS: dict[str, Any] = {"LOAD_FAST": "local", "LOAD_DEREF": "local", "LOAD_GLOBAL": "global"}
_LOADS_IN_A_CLASS = ("LOAD_NAME", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF", "LOAD_FROM_DICT_OR_GLOBALS")
_PUSH_NOTHING = (
    *("STORE_", "DELETE_", "POP_", "JUMP_IF", "END_FOR", "END_ASYNC_FOR", "MAKE_CELL", "COPY_FREE_VARS", "NOP"),
    *("LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD", "DICT_UPDATE", "DICT_MERGE"),
)


class Name(NamedTuple):
    """A variable, and the way from it to a part, as in `CONFIG["model"].name`."""

    scope: Literal["global", "local", "import"]
    root: Any
    path: tuple[Hop, ...] = ()

    def then(self, *hops: Hop) -> "Name":
        return Name(self.scope, self.root, (*self.path, *hops))

    @property
    def owner(self) -> "Name":
        """Without the last hop."""
        return self._replace(path=self.path[:-1])

    @property
    def spelled(self) -> str:
        """For a message: up to the first item."""
        attributes = (key for _, key in takewhile(lambda hop: hop[0] == "attr", self.path))
        return ".".join([self.root[0] if self.scope == "import" else self.root, *attributes])

    @property
    def place(self) -> "Name":
        """`d.get(k)` and `d[k]` are one place."""
        return self._replace(path=tuple(("attr" if how == "attr" else "item", key) for how, key in self.path))


class Use(NamedTuple):
    name: Name
    action: Action
    to: Any = None
    """For `pass`, the function's name and the argument's position or keyword. For `keep`, the local name.
    For `change`, `LAZY` if the code also tests whether there is a value yet. For `read`, `HANDED_ON` if the
    value lives on under a name that cannot be followed."""


@dataclass(frozen=True)
class _Constant:
    value: Any
    offset: int


@dataclass(frozen=True)
class _Result:
    """Of arithmetic on a name, which is no read if it only goes back into that name."""

    of: Name
    counts: bool


@dataclass(frozen=True)
class _Iterated:
    source: Name


@dataclass(frozen=True)
class _Imported:
    source: Any


class Stack:
    def __init__(self, steps: list[Instruction]) -> None:
        self.uses: list[Use] = []
        self.secrets: set[int] = set()
        """The offsets of constants that are given a secret's name."""
        self.doubtful: list[str] = []
        """The names of those among them that may well be ordinary text."""
        self._items: list[Any] = []
        self._keywords: tuple[str, ...] = ()
        arriving: dict[int, list[list[Any]]] = {}
        reached = True
        for n, step in enumerate(steps):
            for other in arriving.pop(step.offset, ()):
                self._items, reached = self._merged(other) if reached else other, True
            reached = step.name not in ENDS and step.name not in JUMPS
            if step.target is None:
                self._run(step, dropped=_is_dropped(steps, n))
            else:
                self._branch(step, arriving)
            if not reached:
                left, self._items = self._items, []
                if step.target is None:
                    self._read(*left)

    def _merged(self, other: list[Any]) -> list[Any]:
        depth = max(len(other), len(self._items))
        pairs = list(zip(*([None] * (depth - len(it)) + it for it in (self._items, other)), strict=True))
        self._read(*(item for ours, theirs in pairs if ours is not theirs for item in (ours, theirs)), to=HANDED_ON)
        return [ours if ours is theirs else None for ours, theirs in pairs]

    def _branch(self, step: Instruction, arriving: dict[int, list[list[Any]]]) -> None:
        top = None
        if step.name not in JUMPS:
            self._read(top := self._pop(1)[0])
            self._items.append(None)
            self.uses += [Use(top, "test")] if isinstance(top, Name) else []
        before, target = self._items, step.target or 0
        self._items = before.copy()
        self._resize(step.jump_effect)
        if target > step.offset:
            arriving.setdefault(target, []).append(self._items)
        elif step.name in JUMPS:
            self._read(*(item for item in self._items if isinstance(item, _Result)))
        self._items = before
        self._resize(step.effect)
        if step.name == "FOR_ITER" and isinstance(top, _Iterated):
            self._items[-1] = top.source.then(("each", ANY))

    def _resize(self, effect: int) -> None:
        self._read(*self._pop(max(-effect, 0)))
        self._items += [None] * effect

    def _pop(self, count: int) -> list[Any]:
        # A handler of exceptions is entered with items of which nothing is known.
        return [self._items.pop() if self._items else None for _ in range(count)][::-1]

    def _read(self, *items: Any, to: str | None = None) -> None:
        for item in items:
            if isinstance(item, Name | _Result):
                self.uses.append(Use(item if isinstance(item, Name) else item.of, "read", to))

    def _run(self, step: Instruction, dropped: bool) -> None:
        name, value, push = step.name, step.value, self._items.append
        if name in _LOADS:
            self._items += [*[_NULL] * (step.effect - 1), Name(_LOADS[name], value)]
        elif name in _LOADS_IN_A_CLASS:
            self._read(Name("local" if "DEREF" in name else "global", value))
            self._resize(step.effect)
        elif name == "LOAD_CONST":
            push(_Constant(value, step.offset))
        elif name == "PUSH_NULL":
            push(_NULL)
        elif name == "KW_NAMES":
            self._keywords = value
        elif name == "LOAD_ATTR":
            self._items += [self._part(self._pop(1)[0], ("attr", value)), *[_NULL] * step.effect]
        elif name == "BINARY_SUBSCR" or (name, value) == ("BINARY_OP", "[]"):
            push(self._item(*self._pop(2)))
        elif name == "GET_ITER":
            self._read(source := self._pop(1)[0])
            push(_Iterated(source) if isinstance(source, Name) else None)
        elif name == "BINARY_OP":
            push(self._arithmetic(value, *self._pop(2)))
        elif name in ("COPY", "SWAP"):
            items = self._pop(value)
            if name == "SWAP":
                items[0], items[-1] = items[-1], items[0]
            self._items += [*items, items[0]] if name == "COPY" else items
        elif name in ("CALL", "CALL_KW"):
            self._call(value, self._pop(1)[0].value if name == "CALL_KW" else self._keywords, dropped)
        elif name.startswith(("STORE_", "DELETE_")) and name not in ("STORE_SLICE", "STORE_NAME", "DELETE_NAME"):
            self._store(name, value)
        elif name.startswith("IMPORT_") and name != "IMPORT_STAR":
            self._import(name, value)
        else:
            self._other(step)

    def _other(self, step: Instruction) -> None:
        if step.name.startswith(_PUSH_NOTHING) or (step.name[:5] == "LOAD_" and step.effect > 0):
            self._resize(step.effect)
            return
        taken = max(1 - step.effect, 0 if step.name.startswith("BUILD_") else 1)
        items = self._pop(taken)
        if step.name in ("IS_OP", "TO_BOOL") and isinstance(items[0], Name):
            self.uses.append(Use(items[0], "test"))
        elif step.name == "CONTAINS_OP" and isinstance(items[1], Name):
            self.uses.append(Use(items[1], "has"))
        elif step.name == "BUILD_CONST_KEY_MAP":
            self._note_secrets(items[-1].value, items[:-1])
        elif step.name == "BUILD_MAP":
            self._note_secrets([getattr(key, "value", None) for key in items[::2]], items[1::2])
        self._read(*items, to=HANDED_ON if step.name == "RETURN_VALUE" else None)
        self._items += [None] * (taken + step.effect)

    def _part(self, owner: Any, hop: Hop) -> Name | None:
        if isinstance(owner, Name):
            return owner.then(hop)
        self._read(owner)
        return None

    def _item(self, owner: Any, key: Any, how: Any = "item") -> Name | None:
        self._read(key)
        return self._part(
            owner, (how, key.value if isinstance(key, _Constant) and type(key.value) in (str, int) else ANY)
        )

    def _arithmetic(self, operator: str, left: Any, right: Any) -> _Result | None:
        self._read(right)
        if not isinstance(left, Name):
            self._read(left)
            return None
        return _Result(left, operator in ("+", "+=") and isinstance(right, _Constant) and type(right.value) is int)

    def _store(self, instruction: str, variable: Any) -> None:
        verb, where = instruction.split("_")[:2]
        if where == "ATTR":
            target = self._part(self._pop(1)[0], ("attr", variable))
        elif where == "SUBSCR":
            target = self._item(*self._pop(2))
        else:
            target = Name("global" if where == "GLOBAL" else "local", variable)
        (item,) = self._pop(1) if verb == "STORE" else (None,)
        self._note_secrets([target.path[-1][1] if target and target.path else variable], [item])
        if target and isinstance(item, _Result) and item.of.place == target.place:
            self.uses.append(Use(target, "count" if item.counts else "change"))
            return
        if target and isinstance(item, Name) and target.scope == "local" and not target.path:
            self.uses.append(Use(item, "keep", variable))
        else:
            self._read(item, to=HANDED_ON)
        if target:
            self.uses.append(Use(target, "change" if isinstance(item, _Result) or verb != "STORE" else "fill"))

    def _call(self, count: int, keywords: tuple[str, ...], dropped: bool) -> None:
        self._keywords, arguments = (), self._pop(count)
        called = [item for item in self._pop(2) if item is not _NULL]
        places = [*range(count - len(keywords)), *keywords]
        self._note_secrets(places, arguments, is_call=True)
        if len(called) != 1 or not isinstance(callee := called[0], Name):
            self._read(*called, *arguments)
            self._items.append(None)
            return
        how, last = callee.path[-1] if callee.path else ("attr", callee.root)
        if callee == Name("global", "type") and count == 1:
            self.uses.append(Use(callee, "call"))
            self._items.append(self._part(arguments[0], ("attr", "__class__")))
            return
        if last in ("SecretStr", "SecretBytes"):
            self.secrets |= {item.offset for item in arguments if isinstance(item, _Constant)}
        if callee.path and how == "attr" and last in ("get", "setdefault") and count > len(keywords):
            self._read(*arguments[1:])
            found = self._item(callee.owner, arguments[0], last)
            self.uses += [Use(found, "tell")] if found and dropped else []
            self._items.append(None if dropped else found)
            return
        if last == "getenv" and count > len(keywords) and (variable := self._item(callee, arguments[0], "get")):
            self.uses.append(Use(variable, "read"))
        self.uses.append(Use(callee, "tell" if dropped else "call"))
        for place, item in zip(places, arguments, strict=True):
            if isinstance(item, Name):
                self.uses.append(Use(item, "pass", (callee, place)))
            else:
                self._read(item)
        self._items.append(None)

    def _import(self, name: str, module: str) -> None:
        if name == "IMPORT_NAME":
            level, names = (item.value for item in self._pop(2))
            self._items.append(Name("import", (module, level, names)))
        else:  # The module stays below each name that is taken from it, until it is dropped.
            (source,) = self._pop(1)
            source = source.source if isinstance(source, _Imported) else source
            self._items += [_Imported(source), self._part(source, ("attr", module))]

    def _note_secrets(self, names: Any, items: list[Any], is_call: bool = False) -> None:
        for name, item in zip(names, items, strict=False):
            text = item.value if isinstance(item, _Constant) else None
            if isinstance(name, str) and isinstance(text, str) and (found := secrecy(name, text)):
                self.secrets.add(item.offset)
                # In `connect(password="postgres")`, a plain word is a password all the same.
                if found == "doubtful" and not (is_call and name == "password" and text.isalpha()):
                    self.doubtful.append(name)


def _is_dropped(steps: list[Instruction], n: int) -> bool:
    return n + 1 < len(steps) and steps[n + 1].name == "POP_TOP"
