"""The workspace as a memo: finds a step's entry, and writes a new one."""

from typing import Any

from troupeflow.engine.step import Result, Step
from troupeflow.engine.undo import cancel_open
from troupeflow.journal.ledger import NOTHING
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.values import encode, fingerprint

_MADE_BY_THE_LEDGER = ("type", "step", "seq", "time", "messages", "sources", "order", "standing")


def fields_of(entry: Record) -> Record:
    """What to record in order to make `entry` again."""
    return {name: value for name, value in entry.items() if name not in _MADE_BY_THE_LEDGER}


def matching_entry(step: Step) -> Record | None:
    """The entry at this path, if it was made from the same input and all else that it read is unchanged."""
    entry = step.trace.entry
    # A fork's edit has no key yet: it stands whatever the input turns out to be.
    if entry is None or entry["key"] not in (step.key, None):
        return None
    return entry if is_unchanged(step, entry["seen"]) else None


def is_unchanged(step: Step, seen: dict[str, str]) -> bool:
    entries = step.journal.ledger.entries
    return all(path in entries and fingerprint(entries[path]["value"]) == value for path, value in seen.items())


def reuse(step: Step, entry: Record) -> Result:
    if entry["key"] is None:
        settled = {"key": step.key, "input": step.given.data, "reads": list(step.given.reads)}
        step.record("entry", **fields_of(entry) | settled)
    elif step.trace.standing == "spare":
        ledger = step.journal.ledger
        inside = [(path, found) for path in ledger.below(step.path) if (found := ledger.traces[path].entry)]
        for path, spare in [*sorted(inside, key=lambda item: item[1]["order"]), (step.path, entry)]:
            if ledger.traces[path].standing == "spare":
                step.journal.append("entry" if spare.get("note") else "step_completed", path, **fields_of(spare))
    return _hand_on(step, entry)


def new_entry(step: Step, result: Result) -> Record:
    progress, ledger = step.progress, step.journal.ledger
    seen = {path: value for path, value in progress.seen.items() if not paths.is_within(path, step.path)}
    return {
        "key": step.key,
        "origin": step.origin,
        "kind": step.member.kind,
        "author": step.member.name,
        "input": step.given.data,
        "value": result.data,
        "reads": list(dict.fromkeys([*step.given.reads, *seen])),
        "seen": seen,
        "source_ids": list(dict.fromkeys([*step.given.source_ids, *result.source_ids, *progress.source_ids])),
        "version": ledger.versions.get(step.path, 0) + 1,
        "usage": dict(ledger.usage_within.get(step.path, NOTHING)),
        "details": encode(progress.details),
        "notes": dict(progress.notes),
    }


def complete(step: Step, entry: Record) -> Result:
    ledger, notes = step.journal.ledger, entry["notes"]
    cancel_open(step.drive, ledger.below(step.path))
    shared: dict[str, Any] = {name: entry[name] for name in ("key", "origin", "author", "source_ids")}
    for key, value in notes.items():
        path = paths.join(step.path, key)
        version = ledger.versions.get(path, 0) + 1
        step.journal.append("entry", path, **shared, value=value, reads=[], seen={}, version=version, note=True)
    step.record("step_completed", **{name: value for name, value in entry.items() if name != "notes"})
    return _hand_on(step, entry)


def drop_unused(step: Step) -> None:
    """Drop what a fork inherited inside this step and had no use for, such as a round that it did not need."""
    ledger, visited = step.journal.ledger, step.progress.visited
    unused = [
        path
        for child in ledger.children(step.path)
        if child.rpartition("/")[2] not in visited
        for path in (child, *ledger.below(child))
        if (found := ledger.traces[path].entry) and found.get("inherited")
    ]
    if unused:
        step.journal.append("dropped", paths=unused, reopened=[])


def _hand_on(step: Step, entry: Record) -> Result:
    if step.parent:
        step.parent.progress.seen |= entry["seen"] | step.input_seen
    return Result(entry["value"], (step.path,), tuple(entry["source_ids"]))
