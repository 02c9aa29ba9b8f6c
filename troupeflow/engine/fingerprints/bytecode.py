"""The checksum of a function's loaded code, whatever its comments, lines and layout.

The compiler keeps no-ops for line numbers, and joins or copies instructions only within a line. So the instructions are
read as a graph, in which jumps are followed and equal tails are one.
"""

import dis
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from troupeflow.engine.fingerprints.masking import Masking, checksum

JUMPS = frozenset(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"))
ENDS = frozenset(("RETURN_VALUE", "RAISE_VARARGS", "RERAISE"))
_IDLE = frozenset(("NOP", "EXTENDED_ARG", "RESUME", "PRECALL", "NOT_TAKEN"))
_BRANCHES = frozenset(dis.hasjrel)
_SAME_AS = {"LOAD_FAST_CHECK": "LOAD_FAST", "LOAD_SMALL_INT": "LOAD_CONST", "LOAD_METHOD": "LOAD_ATTR"}
_KIND_OF_FUNCTION = 0x2AC  # Whether it takes *args and **kwargs, and is a generator or a coroutine.


class Instruction(NamedTuple):
    name: str
    value: Any
    offset: int
    effect: int
    """How the stack's depth changes when it does not jump."""
    target: int | None = None
    jump_effect: int = 0


def instructions(code: CodeType) -> list[Instruction]:
    """Under one name what versions of Python spell differently, and apart what they join."""
    return [part for each in dis.get_instructions(code) for part in _parts(code, each)]


def _parts(code: CodeType, each: dis.Instruction) -> Iterator[Instruction]:
    name = each.opname.replace("_BORROW", "")
    name, offset = _SAME_AS.get(name, name), each.offset
    if name in _IDLE:
        yield Instruction("NOP", None, offset, 0)
    elif name == "KW_NAMES":  # Python 3.11's `dis` does not look them up.
        yield Instruction(name, code.co_consts[each.arg or 0], offset, 0)
    elif name == "RETURN_CONST":
        yield from (Instruction("LOAD_CONST", each.argval, offset, 1), Instruction("RETURN_VALUE", None, offset, -1))
    elif name.count("_FAST") == 2:
        for verb, variable in zip(name.split("_")[::2], each.argval, strict=True):
            yield Instruction(f"{verb}_FAST", variable, offset, 1 if verb == "LOAD" else -1)
    elif each.opcode in _BRANCHES:
        effects = [dis.stack_effect(each.opcode, each.arg, jump=jump) for jump in (False, True)]
        name = name if name in JUMPS else name.replace("_FORWARD", "").replace("_BACKWARD", "")
        yield Instruction(name, None, offset, effects[0], each.argval, effects[1])
    else:
        spelled = name in ("BINARY_OP", "COMPARE_OP", "FORMAT_VALUE", "CONVERT_VALUE")
        value = each.argrepr if spelled else each.argval
        yield Instruction(name, value, offset, dis.stack_effect(each.opcode, each.arg))


def code_checksum(code: CodeType, steps: list[Instruction], replaced: dict[int, str]) -> str:
    """`replaced` gives, by offset, the text that stands for a secret or for inner code."""
    masking, first = Masking(), {step.offset: n for n, step in reversed(list(enumerate(steps)))}
    labels = []
    for n, step in enumerate(steps):
        value = None if step.name == "LOAD_CONST" and steps[n + 1].value == "__firstlineno__" else step.value
        labels.append(f"{step.name} {replaced.get(step.offset) or _constant(value, masking)}")

    def landing(n: int) -> int:
        passed = set()
        while n not in passed and (steps[n].name in ("NOP", "PUSH_NULL") or steps[n].name in JUMPS):
            passed.add(n)
            n = n + 1 if (target := steps[n].target) is None else first[target]
        return n

    def branch(n: int, target: int) -> int:
        """In `a and b and c`, a test of what was just tested goes the same way."""
        landed = landing(first[target])
        while steps[n].name.endswith("_OR_POP") and steps[landed].name == steps[n].name:
            landed = landing(first[steps[landed].target or 0])
        return landed

    handlers = {
        offset: entry
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2)
    }

    def onward(n: int) -> list[int | None]:
        step, handler = steps[n], handlers.get(steps[n].offset)
        return [
            None if step.name in ENDS or n + 1 == len(steps) else landing(n + 1),
            None if step.target is None else branch(n, step.target),
            None if handler is None else landing(first[handler.target]),
        ]

    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _KIND_OF_FUNCTION)
    graph, waiting = {}, [landing(0)]
    while waiting:
        if (n := waiting.pop()) not in graph:
            graph[n] = onward(n)
            waiting += [each for each in graph[n] if each is not None]
    return checksum(repr(counts), *parameters(code), *_listing(graph, labels, landing(0)))


def _listing(graph: dict[int, list[int | None]], labels: list[str], start: int) -> Iterator[str]:
    one: dict[int | None, int | None] = {None: None}
    tails: dict[tuple[Any, ...], int] = {}
    for n in sorted(graph, reverse=True):
        one[n] = tails.setdefault((labels[n], *(one.get(each, each) for each in graph[n])), n)
    numbers: dict[int | None, int] = {None: -1, one[start]: 0}
    order = [one[start]]
    for node in order:
        assert node is not None
        following = [one[each] for each in graph[node]]
        for each in following:
            if each not in numbers:
                numbers[each] = len(order)
                order.append(each)
        yield f"{labels[node]} {[numbers[each] for each in following]}"


def parameters(code: CodeType) -> tuple[str, ...]:
    """The positional ones, then those by keyword only."""
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _constant(value: Any, masking: Masking) -> str:
    if isinstance(value, str):
        return masking.text(value)
    if isinstance(value, tuple):
        return f"({','.join(_constant(each, masking) for each in value)})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(_constant(each, masking) for each in value))}}}"
    return hex(value) if type(value) is int else repr(value)
