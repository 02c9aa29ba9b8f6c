"""The user's classes in the values that a step's code is handed, whose methods that code may call.

They are noted among the step's reads, each with the fingerprint of its code. But they count as its definition does: a
fork compares them before it starts, and `resume` keeps a finished step.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.runnables import Runnable

from troupeflow.engine.definitions import fingerprint_of
from troupeflow.engine.fingerprints.origins import is_library_class
from troupeflow.engine.member import Member
from troupeflow.engine.step import Step
from troupeflow.state.text import dumps
from troupeflow.state.typed import classes

CLASS = "#class/"
_NOT_LOADED = "not loaded"


def note(step: Step, data: Any) -> None:
    """The step's code may get this encoded value."""
    if type(data) in (dict, list) and (named := reads_in(data)) and _has_code(step.member):
        step.progress.seen.update({read: code for read in named if (code := observe(step, read))})


def note_own(step: Step, *more: Any) -> None:
    """Its input, and `more`. An agent's model gets only their JSON."""
    if step.member.kind != "agent" or not type(step.member).__module__.startswith("troupeflow."):
        note(step, [step.given.data, *more])


def observe(step: Step, read: str) -> str:
    known, masking = step.execution.class_fingerprints, step.execution.masking
    if read not in known:
        kind = class_of(read)
        known[read] = _NOT_LOADED if kind is None else "" if is_library_class(kind) else fingerprint_of(kind, masking)
    return known[read]


def class_of(read: str) -> type | None:
    """`Box` for `Box[int]`, which exists only once some code has written it."""
    kind = classes.find(reference_of(read))
    return getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") or kind


def reference_of(read: str) -> dict[str, Any]:
    named: dict[str, Any] = json.loads(read.removeprefix(CLASS))
    return named


def reads_in(data: Any) -> list[str]:
    found: list[dict[str, Any]] = []
    for named in _references(data):
        if named not in found and not named["module"].startswith("troupeflow."):
            found.append(named)
    return [CLASS + dumps(named) for named in found]


def _references(data: Any) -> Iterator[dict[str, Any]]:
    waiting = [data]
    while waiting:
        if type(item := waiting.pop()) is list:
            waiting += item
        elif type(item) is dict and "$exact" in item:
            exact = item["$exact"]
            yield from exact.get("classes", [exact["class"]] if "class" in exact else ())
            waiting += item["data"] if "container" in exact else ()
        elif type(item) is dict and "$model" in item and "data" in item:  # Format 1.
            yield {"is": "model", "module": item["$module"], "name": item["$model"], "fields": {}}
        elif type(item) is dict:
            waiting += item.values()


def _has_code(member: Member) -> bool:
    rules, settings = member.rules, member.settings()
    if rules.input or rules.check or rules.tools or not type(member).__module__.startswith("troupeflow."):
        return True
    if isinstance(settings, Mapping):
        return _holds_code(it for name, it in settings.items() if name not in ("model", "output schema"))
    return _holds_code(settings)


def _holds_code(values: Iterable[Any]) -> bool:
    return any(
        callable(it)
        or isinstance(it, Runnable)
        or (isinstance(it, dict) and _holds_code(it.values()))
        or (isinstance(it, list | tuple) and _holds_code(it))
        for it in values
    )
