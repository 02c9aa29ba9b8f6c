"""What a step looks at besides its input, so that it runs again when that changes, and only then.

A read is named by a path, for that entry's value, or by `#kind/name`: another field of an entry, whether there is one
(`has`), which there are (`paths`), a key of the typed `state`, or the input of the pattern around the step (`outer`).
A pattern's branch also reads the values of its `own` steps. One that finds nothing is a read too.
A tool may read the ids and names of the user's messages (`senders`). For `class`, see `received`.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from troupeflow.engine import received
from troupeflow.engine.step import Step
from troupeflow.engine.updates import state_of
from troupeflow.state import paths
from troupeflow.state.messages import senders_in
from troupeflow.state.values import (
    encode,
    fingerprint,
    fingerprint_in_any_order,
    has_inner_set,
    in_one_order,
    with_sets_sorted,
)
from troupeflow.state.values.comparing import has_tuple

OUTER, SENDERS, _NOTHING = "#outer/", "#senders/", "nothing"


def note(step: Step, read: str) -> None:
    if read not in step.progress.seen:
        step.progress.seen[read] = observe(step, read)
        received.note(step, _found(step, read))


def observe(step: Step, read: str) -> str:
    """The fingerprint of what the read finds from this step."""
    (kind, name), entries = _parts(read), step.journal.ledger.entries
    if kind == "class":
        return received.observe(step, read)
    if kind == "state":
        state = state_of(step)
        return _fingerprint(step, name, state[name]) if name in state else _NOTHING
    if kind == "outer":
        return fingerprint(step.parent.given.data) if step.parent else _NOTHING
    if kind == "senders":
        return fingerprint(senders_in(step.journal.ledger.creation))
    if kind == "own":
        inner = name.removeprefix(paths.join(step.path, ""))
        return fingerprint(step.result(inner).data) if step.finished(inner) else _NOTHING
    if kind == "paths":
        return fingerprint(sorted(filter(step.is_upstream, list(entries))))
    if name not in entries or not step.is_upstream(name):
        return _NOTHING
    return fingerprint(kind == "has" or entries[name].get(kind))


def changed(step: Step, seen: Mapping[str, str]) -> Iterator[str]:
    kept = {f"#state/{key}" for key in step.execution.edited_with_answer}
    compared = (read for read in seen if not read.startswith(received.CLASS) and read not in kept)
    return (read for read in compared if not still_finds(step, read, seen[read]))


def still_finds(step: Step, read: str, recorded: str) -> bool:
    typed, _, as_json = recorded.partition(" ")
    if observe(step, read).partition(" ")[0] == typed:
        return True
    data = _found(step, read) if read.startswith("#state/") else None
    if data is not None and step.execution.compiled:  # A checkpoint turns a tuple into a list.
        key = read.removeprefix("#state/")
        retyped = _fingerprint(step, key, step.execution.schema.typed(key, data))  # Earlier releases have no `as_json`.
        if retyped.partition(" ")[0] == typed or as_json == fingerprint(in_one_order(data)):
            return True
    as_earlier_releases = (data, with_sets_sorted(data, data)) if has_inner_set(data) else ()
    return any(fingerprint(it, typed=True) == recorded for it in as_earlier_releases)


def edited_midway(step: Step) -> set[str]:
    """The keys that a person may have changed since this step began. One that ended before has begun anew since."""
    return set() if step.path in step.journal.ledger.versions else step.execution.edited_keys


def is_unchanged(step: Step, seen: Mapping[str, str]) -> bool:
    return not any(changed(step, seen))


def described(read: str) -> str:
    kind, name = _parts(read)
    kinds = {"state": f"the state's key '{name}'", "paths": "the list of entries", "outer": "its pattern's input"}
    kinds["senders"] = "the id or the name of a user's message"
    return kinds.get(kind, f"the entry '{name}' that it read")


def is_outside(read: str, path: str) -> bool:
    """Whether a read by a step inside the pattern at `path` looks beyond that pattern."""
    kind, name = _parts(read)
    return kind not in ("outer", "class") and (
        kind in ("state", "senders") or (bool(path) and (kind == "paths" or not paths.is_within(name, path)))
    )


def outside(step: Step, seen: Iterable[str]) -> list[str]:
    """Of all that was read within a step, what the step as a whole depends on."""
    return [
        read
        for read in seen
        if read.startswith(received.CLASS) or (step.parent and (read == OUTER or is_outside(read, step.path)))
    ]


def observed(step: Step, seen: Iterable[str]) -> dict[str, str]:
    return {read: observe(step, read) for read in outside(step, seen)}


def hand_on(step: Step, seen: Mapping[str, str]) -> None:
    if step.parent:
        own = (OUTER, received.CLASS)
        step.parent.progress.seen |= {
            read: it for read, it in {**seen, **step.input_seen}.items() if not read.startswith(own)
        }


def _parts(read: str) -> tuple[str, str]:
    kind, _, name = read[1:].partition("/") if read.startswith("#") else ("value", "", read)
    return kind, name


def _found(step: Step, read: str) -> Any:
    """What a read hands to the step's code, encoded."""
    kind, name = _parts(read)
    if kind != "state":
        return step.journal.ledger.entries.get(name, {}).get(kind)
    value: Any = state_of(step).get(name)
    try:
        return step.execution.read_lists[name].encode(value) if _grows(step, name, value) else encode(value)
    except ValueError:
        return None


def _fingerprint(step: Step, key: str, value: Any) -> str:
    """In a compiled graph, a value that holds a tuple has a second one after a space: that of its plain JSON."""
    try:
        growing = step.execution.read_lists[key] if _grows(step, key, value) else None
        typed = (growing and growing.fingerprint(value)) or fingerprint_in_any_order(value)
        if step.execution.compiled and (growing.has_tuple() if growing else has_tuple(encode(value))):
            return f"{typed} {fingerprint(in_one_order(encode(value)))}"
        return typed
    except ValueError:  # Only a compiled graph's caller can put such a value there.
        return "unknown"


def _grows(step: Step, key: str, value: Any) -> bool:
    """Whether it is a list of objects, such as messages, that stay the same from one read to the next."""
    is_of_objects = type(value) is list and value and isinstance(value[0], BaseModel)
    return bool(is_of_objects) and step.execution.schema.is_pure(key)
