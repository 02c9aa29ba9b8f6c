"""The workspace as a memo: finds a step's entry, and writes a new one."""

import warnings
from collections.abc import Awaitable, Callable
from typing import Any

from troupeflow.engine import reads, received, updates
from troupeflow.engine.member import Member
from troupeflow.engine.step import Result, Step
from troupeflow.engine.undo import calls_that_worked, cancel_open
from troupeflow.journal.ledger import NOTHING, Ledger
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.typed_state import TypedState
from troupeflow.state.values import encode, fingerprint, same_json

_MADE_BY_THE_LEDGER = ("type", "step", "seq", "time", "messages", "sources", "order", "standing")


def fields_of(entry: Record) -> Record:
    """What to record in order to make `entry` again."""
    return {name: value for name, value in entry.items() if name not in _MADE_BY_THE_LEDGER}


def matching_entry(step: Step) -> Record | None:
    entry, trace = step.trace.entry, step.trace
    return entry if entry and trace.standing != "refused" and not _difference(step, entry) else None


def matching_failure(step: Step) -> Record | None:
    failure = step.trace.failure
    return failure if failure and not _difference(step, failure) else None


def restore_earlier(step: Step) -> None:
    """In a fork that goes through a pattern's earlier rounds again, put back what this step gave in one of them."""
    earlier = step.journal.ledger.earlier.get(step.path, ())
    if earlier and (matching_failure(step) or (step.trace.standing == "live" and matching_entry(step))):
        return  # This is a replay. What is left belongs to a later round.
    for number, outcome in enumerate(earlier):
        if outcome.get("usable") and not _difference(step, outcome):
            step.record("restored", number=number)
            fields = {name: it for name, it in fields_of(outcome).items() if name not in ("usable", "notes")}
            _record_notes(step, outcome, inherited=True)
            step.record("step_failed" if "error" in outcome else "step_completed", **fields | {"inherited": True})
            return


def why_again(step: Step) -> str:
    """Why a fork does the work of a step."""
    ledger, trace = step.journal.ledger, step.trace
    outcomes = [trace.entry, trace.failure, *reversed(ledger.earlier.get(step.path, ()))]
    differences = (_difference(step, outcome) for outcome in outcomes if outcome)
    if why := ledger.reasons.get(step.path) or next(filter(None, differences), None):
        return why
    if ledger.has_inside(step.path):
        return "a workflow that it calls changed"
    if ledger.earlier.get(step.path) and not trace.key:
        return "the pattern around it was tried again"
    return "it had not finished" if trace.key else "it had not run before"


def _difference(step: Step, outcome: Record) -> str | None:
    """Why an entry or a failure is not this step's as things now stand, if it is not."""
    if outcome["origin"] != step.origin:
        return "another member does it now"
    if outcome["key"] is None:  # An edit has no key yet: it stands whatever the input turns out to be.
        return None
    if outcome["key"] != step.key or (outcome.get("inherited") and _has_another_type(step, outcome)):
        return "its input changed"
    return next((f"{reads.described(read)} changed" for read in reads.changed(step, outcome.get("seen", {}))), None)


def _has_another_type(step: Step, entry: Record) -> bool:
    """A key is the same for a date and its text, as it was in format 1."""
    old, new = entry.get("input"), step.given.data
    is_alike = "definition" in entry and old != new and same_json(old, new)
    return is_alike and fingerprint(old, typed=True) != fingerprint(new, typed=True)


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


def forget(step: Step) -> None:
    if step.trace.key or step.trace.entry:
        step.journal.append("dropped", paths=[step.path, *step.journal.ledger.below(step.path)], reopened=[])


async def once(
    step: Step, about: str, choose: Callable[[], Awaitable[Any]], keep: Callable[[], bool] = lambda: True, by: str = ""
) -> Any:
    """What `choose` gave the first time, as JSON data, while all that it read is unchanged.

    A replay goes through a user's conditions again, and they may well read a clock or a file. `by` is the
    fingerprint of the code that chooses, so that a step which has not finished can be mended.
    """
    progress, made = step.progress, step.journal.ledger.choices.get(step.path, {}).get(about)
    if made and (made["by"] == by or step.trace.entry) and reads.is_unchanged(step, made["seen"]):
        progress.seen |= made["seen"]
        progress.source_ids |= dict.fromkeys(made["source_ids"])
        return made["value"]
    value = await choose()
    if keep():
        if about != "input":
            received.note_own(step, step.carry.data)
        seen = {read: reads.observe(step, read) for read in progress.seen}
        step.record("choice", about=about, by=by, value=value, seen=seen, source_ids=list(progress.source_ids))
        await step.journal.flush()  # What follows from it must not outlive it in a crash.
    return value


def new_entry(step: Step, result: Result) -> Record:
    progress, ledger, writes = step.progress, step.journal.ledger, step.member.rules.writes
    received.note_own(step)
    if step.member.kind == "function" or step.member.rules.check:
        received.note(step, result.data)
    seen = reads.observed(step, progress.seen)
    written = {"writers": updates.own_writers(step), "updates": progress.updates, "writes": writes}
    written["places"] = {name: place for name, place in progress.places.items() if place}
    written["replies_in"] = _key_of_replies(step.execution.schema, step.member)
    written["worked"] = calls_that_worked(step.trace.calls.values())
    return {
        "key": step.key,
        "origin": step.origin,
        "kind": step.member.kind,
        "author": step.member.name,
        "input": step.given.data,
        "value": result.data,
        "reads": list(dict.fromkeys([*step.given.reads, *(read for read in seen if not read.startswith("#"))])),
        "seen": seen,
        "source_ids": list(dict.fromkeys([*step.given.source_ids, *result.source_ids, *progress.source_ids])),
        "version": ledger.versions.get(step.path, 0) + 1,
        "usage": dict(ledger.usage_within.get(step.path, NOTHING)),
        "details": encode(progress.details),
        "notes": dict(progress.notes),
        **{name: value for name, value in written.items() if value},
    }


def _key_of_replies(schema: TypedState, member: Member) -> str | None:
    """The key that the member `writes`, if that takes messages and the text is a model's."""
    if (key := member.rules.writes) not in schema.hints or not schema.takes_messages(key):
        return None
    return key if _gives_replies(member) else None


def _gives_replies(member: Member) -> bool:
    inner = list(member.members.values())
    inner = inner[-1:] if member.kind == "sequential" else inner
    return getattr(member, "gives_replies", False) or any(map(_gives_replies, inner))


def edited_entry(
    ledger: Ledger, schema: TypedState, path: str, value: Any, member: Member | None, origin: list[str]
) -> Record:
    """The record of a person's value in place of a step's own."""
    old = ledger.trace(path).entry or {}
    blank = {"origin": origin, "author": member.name if member else "", "source_ids": [], "reads": []}
    made_by = {"kind": member.kind, "writes": member.rules.writes} if member else {}
    if member and (member.rules.writes or "replies_in" in old):
        made_by["replies_in"] = _key_of_replies(schema, member)
    return {
        **blank | fields_of(old) | made_by,
        "type": "entry" if old.get("note") else "step_completed",
        "step": path,
        "key": None,
        "value": value,
        "seen": {},
        "version": ledger.versions.get(path, 0) + 1,
        "usage": dict(NOTHING),
        "details": {"edited": True},
    }


def complete(step: Step, entry: Record) -> Result:
    cancel_open(step.execution, step.journal.ledger.below(step.path))
    _record_notes(step, entry)
    step.record("step_completed", **{name: value for name, value in entry.items() if name != "notes"})
    return _hand_on(step, entry)


def _record_notes(step: Step, entry: Record, **more: Any) -> None:
    for key, value in entry.get("notes", {}).items() if "error" not in entry else ():
        path = paths.join(step.path, key)
        shared = {name: entry[name] for name in ("key", "origin", "author", "source_ids")} | more
        version = step.journal.ledger.versions.get(path, 0) + 1
        step.journal.append("entry", path, **shared, value=value, reads=[], seen={}, version=version, note=True)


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
    for path in (it for it in unused if (entry := ledger.traces[it].entry) and entry["key"] is None):
        warnings.warn(f"The edit of '{path}' has no effect, since the fork never reached that step.", stacklevel=1)
    if unused:
        step.journal.append("dropped", paths=unused, reopened=[])


def set_aside_unreached(step: Step) -> None:
    """A fresh run would not have what a fork inherited beyond a failure. A resume may still use it."""
    ledger, reached = step.journal.ledger, step.execution.reached
    for path in list(ledger.below(step.path)):
        entry = ledger.entries.get(path, {})
        around = [path, *paths.ancestors(path)] if entry.get("inherited") else []
        # What is inside another failure was set aside with that, perhaps before a pause.
        if around and not any(each in reached or ledger.traces[each].failure for each in around):
            step.journal.append("entry", path, **fields_of(entry), standing="spare")


def _hand_on(step: Step, entry: Record) -> Result:
    step.execution.reached.add(step.path)
    reads.hand_on(step, entry["seen"])
    if step.parent and step.parent.member.kind != "agent":
        received.note(step.parent, entry["value"])
    updates.hand_on_updates(step, entry)
    return Result(entry["value"], (step.path,), tuple(entry["source_ids"]), path=step.path)
