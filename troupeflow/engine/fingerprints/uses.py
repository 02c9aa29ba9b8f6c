"""What a function's code is and what it does with each name from outside, worked out once for each code object."""

import re
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from troupeflow.engine.fingerprints.bytecode import code_checksum, instructions, parameters
from troupeflow.engine.fingerprints.stack import LAZY, WRITES, Name, Stack, Use
from troupeflow.state.secrets import MASK

_MOST_RENAMINGS = 8
_known: dict[int, "Reading"] = {}


@dataclass(frozen=True)
class Reading:
    checksum: str
    outer: tuple[Use, ...]
    """Of globals, imports and the variables that it closes over."""
    by_parameter: dict[str, tuple[Use, ...]]
    words: frozenset[str]
    """Every attribute and global that it spells out."""
    doubtful: tuple[str, ...]
    """The names of its texts that may or may not be secrets."""


def read_code(code: CodeType) -> Reading:
    # By identity, since two code objects are equal even if only one is in a `try`.
    if (reading := _known.get(id(code))) is None:
        reading = _known[id(code)] = _read(code)
        weakref.finalize(code, _known.pop, id(code), None)
    return reading


def _read(code: CodeType) -> Reading:
    steps = instructions(code)
    stack = Stack(steps)
    uses, replaced = stack.uses, dict.fromkeys(stack.secrets, MASK)
    constants = (it for each in code.co_consts for it in (each if isinstance(each, tuple | frozenset) else [each]))
    words = {*code.co_names, *(each for each in constants if isinstance(each, str) and each.isidentifier())}
    for step in steps:
        if isinstance(step.value, CodeType):
            inner = read_code(step.value)
            replaced[step.offset] = inner.checksum
            uses += inner.outer
            words |= inner.words
            stack.doubtful += inner.doubtful
    if code.co_argcount and ("super" in code.co_names or "__class__" in code.co_freevars):
        uses.append(Use(Name("local", code.co_varnames[0]), "read"))
    if {"eval", "exec"} & {*code.co_names}:
        texts = " ".join(each for each in code.co_consts if isinstance(each, str))
        uses += [Use(Name("global", word), "read") for word in re.findall(r"\w+", texts)]
    if {"eval", "exec", "locals", "vars"} & {*code.co_names}:
        uses += [Use(Name("local", name), "read") for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)]
    # Writes come first, so that a log is known for one before it is read.
    settled = sorted(dict.fromkeys(_guarded(list(_traced(code, uses)))), key=_order)
    return Reading(
        code_checksum(code, steps, replaced),
        tuple(use for use in settled if use.name.scope != "local" or use.name.root in code.co_freevars),
        {name: tuple(use for use in settled if use.name[:2] == ("local", name)) for name in parameters(code)},
        frozenset(words),
        tuple(stack.doubtful),
    )


def _order(use: Use) -> tuple[bool, str]:
    return use.action not in WRITES, repr(use)


def _traced(code: CodeType, uses: list[Use]) -> Iterator[Use]:
    """Each use of a local name as a use of what it stands for."""

    def is_own(name: Name) -> bool:
        return name.scope == "local" and name.root not in code.co_freevars

    stores = Counter(use.name.root for use in uses if use.action in WRITES and is_own(use.name) and not use.name.path)
    stores.update(parameters(code))
    # After `rows = list(rows)`, a change of `rows` is no change of what it first named.
    kept = {use.to: use.name for use in uses if use.action == "keep" and stores[use.to] == 1}

    def origin(name: Name) -> Name | None:
        for _ in range(_MOST_RENAMINGS):
            if not is_own(name) or name.root not in kept:
                return None if is_own(name) and stores[name.root] > 1 else name
            name = kept[name.root].then(*name.path)
        return None

    yield from (Use(Name("local", name), "read") for name in parameters(code) if stores[name] > 1)
    for name, action, to in uses:
        if action in WRITES and is_own(name) and not name.path:
            continue
        if action == "keep":
            if to in kept and origin(Name("local", to)):
                continue
            action, to = "read", None
        elif action == "pass":
            action, to = ("pass", (callee, to[1])) if (callee := origin(to[0])) else ("read", None)
        if found := origin(name):
            yield Use(found, action, to)


def _guarded(uses: list[Use]) -> Iterator[Use]:
    """`d[k] = v` only fills `d` where the code also looks whether `k` is there. Otherwise it may overwrite."""
    looked = {use.name for use in uses if use.action == "has"}
    looked |= {use.name.owner for use in uses if [*use.name.path[-1:]] == [("get", ...)]}
    tested = {use.name for use in uses if use.action == "test"}
    for use in uses:
        if use.action == "fill" and use.name.owner not in looked:
            yield use._replace(action="change", to=LAZY if use.name in tested else None)
        elif use.action not in ("has", "test"):
            yield use
