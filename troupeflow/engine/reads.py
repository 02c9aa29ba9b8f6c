"""What a step looks at besides its input, so that it runs again when that changes, and only then.

A read is named by a path, for that entry's value, or by `#kind/name`. One that finds nothing is a read too.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from troupeflow.engine.step import Step
from troupeflow.engine.updates import state_of
from troupeflow.state import paths
from troupeflow.state.values import encode, fingerprint

_NOTHING = "nothing"


def note(step: Step, read: str) -> None:
    if read not in step.progress.seen:
        step.progress.seen[read] = observe(step, read)


def observe(step: Step, read: str) -> str:
    """The fingerprint of what the read finds from this step."""
    kind, _, name = (read if read.startswith("#") else f"#value/{read}").removeprefix("#").partition("/")
    entries = step.journal.ledger.entries
    if kind == "state":
        state = state_of(step)
        return _fingerprint(state[name]) if name in state else _NOTHING
    if kind == "paths":
        return fingerprint(sorted(filter(step.is_upstream, list(entries))))
    if name not in entries or not step.is_upstream(name):
        return _NOTHING
    return fingerprint(kind == "has" or entries[name].get(kind))


def is_unchanged(step: Step, seen: Mapping[str, str]) -> bool:
    return all(observe(step, read) == found for read, found in seen.items())


def path_of(read: str) -> str | None:
    """The entry that a read is of."""
    kind, _, name = read.partition("/")
    return read if not read.startswith("#") else None if kind in ("#state", "#paths") else name


def outside(step: Step, seen: Iterable[str]) -> list[str]:
    """Of all that was read within a step, what the step as a whole depends on."""
    return [read for read in seen if step.parent and not paths.is_within(path_of(read) or "", step.path)]


def _fingerprint(value: Any) -> str:
    try:
        return fingerprint(encode(value))
    except ValueError:  # Only a compiled graph's caller can put such a value there.
        return "unknown"
