"""The keywords that every workflow takes, and checks of arguments."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict

from troupeflow.engine.member import EVERYTHING
from troupeflow.state.errors import UsageError
from troupeflow.state.keywords import WrongArguments
from troupeflow.state.typed_state import added_keys
from troupeflow.state.workspace import Entry, Workspace

Moment = Literal["before", "after", "plan"]
Seen = Literal["task", "input", "conversation", "attachments"]


class UnnamedOptions(TypedDict, total=False):
    description: str
    input: Callable[[Workspace], Any] | None
    check: Callable[[Any], Any] | None
    retries: int | None
    timeout: float | None
    approve: Moment | Collection[Moment] | None
    compensate: Callable[[Entry], Any] | None
    prompts: Mapping[str, str] | None
    state: type | None
    reads: str | Sequence[str]
    writes: str | None
    sees: Seen | Collection[Seen] | None


class Options(UnnamedOptions, total=False):
    """The keywords of every workflow. A pattern takes them as `**options: Unpack[Options]`, and passes them on."""

    name: str | None


def whole_number(name: str, value: object, least: int) -> int:
    """Return `value` if it is a whole number of at least `least`. Else raise a `UsageError` that names `name`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UsageError(f"{name}={value!r} cannot work", f"Give a whole number, {least} or more.")
    return value


def function_or_none(name: str, value: Any) -> Any:
    """Return `value` if it is a function or `None`. Else raise a `UsageError` that names `name`."""
    if value is not None and not callable(value):
        raise UsageError(f"{name}={value!r} is not a function", "Give a function of one argument.")
    return value


def seconds_or_none(name: str, value: object) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or not value > 0):
        raise UsageError(f"{name}={value!r} cannot work", "Give a number of seconds above 0.")
    return value


def moments(approve: object) -> frozenset[str]:
    given = list(approve) if isinstance(approve, list | tuple | set | frozenset) else [approve] if approve else []
    if any(moment not in ("before", "after", "plan") for moment in given):
        raise UsageError(f"approve={approve!r} is unknown", 'Give "before", "after", "plan" or a list of them.')
    return frozenset(map(str, given))


def chosen_prompts(built_in: Mapping[str, str], given: Mapping[str, str] | None) -> dict[str, str]:
    for name, prompt in (given or {}).items():
        if name not in built_in or not isinstance(prompt, str):
            remedy = f"Give text for any of: {', '.join(built_in)}." if built_in else "This workflow has no prompts."
            raise UsageError(f"prompts={{{name!r}: …}} replaces nothing", remedy)
    return {**built_in, **(given or {})}


def state_class(state: type | None) -> type | None:
    if state is not None:
        added_keys(state)
    return state


def key_names(reads: object) -> tuple[str, ...]:
    if not isinstance(reads, str | list | tuple):
        raise UsageError(f"reads={reads!r} is not a list of keys", 'Write reads=["notes"].')
    return (reads,) if isinstance(reads, str) else tuple(reads)


def seen_parts(sees: object) -> frozenset[str]:
    given = [sees] if isinstance(sees, str) else EVERYTHING if sees is None else sees
    if not isinstance(given, list | tuple | set | frozenset) or not all(part in EVERYTHING for part in given):
        raise UsageError(f"sees={sees!r} is unknown", f"Give any of: {', '.join(sorted(EVERYTHING))}.")
    return frozenset(given)


def refuse_misplaced(kind: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """In place of Python's own error for too many or too few arguments, which does not say what to write."""
    signature = inspect.signature(kind.__init__, follow_wrapped=False)
    try:
        signature.bind(None, *args, **keywords)
    except TypeError as error:
        placed = [it.name for it in signature.parameters.values() if it.kind is it.POSITIONAL_OR_KEYWORD][1:]
        shown = [f"[{name}…]" if name in ("members", "agents") else name for name in placed]
        shown += [
            f"{it.name}=…"
            for it in signature.parameters.values()
            if it.kind is it.KEYWORD_ONLY and it.default is it.empty
        ]
        remedy = f"Write {kind.__name__}({', '.join(shown)}), and any other arguments as keywords."
        raise WrongArguments(f"{kind.__name__}() cannot be called so: {error}", remedy) from None
