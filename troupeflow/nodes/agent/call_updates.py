"""What a step's tool calls write to the typed state. A call's `name` is that of its step, if its tool is a workflow."""

from collections.abc import Iterable, Sequence
from typing import Any

from troupeflow.engine import reads, updates
from troupeflow.engine.step import Step, storable
from troupeflow.journal.packing import Record
from troupeflow.state.errors import Unworkable
from troupeflow.state.values.comparing import fingerprint_of_list, fingerprinted_text
from troupeflow.state.workspace import written_by


def decide_order(step: Step) -> None:
    """Workflows called under an earlier release did not see each other's writes, and would run again if they did."""
    if step.decided(updates.IN_CALL_ORDER) is None:
        step.decide(updates.IN_CALL_ORDER, not (step.trace.messages and step.journal.ledger.has_inside(step.path)))


def count(step: Step, calls: Sequence[tuple[str, Record]]) -> None:
    """Make what the calls of one reply wrote the agent's, in the order of the calls."""
    progress = step.progress
    _check_side_by_side(step, calls)
    for name, returned in calls:
        if name in progress.writers and step.decided(updates.IN_CALL_ORDER):
            progress.writers[name] = progress.writers.pop(name)  # They were in the order in which they finished.
            progress.places[name] = len(progress.updates)
            updates.count(step, progress.writers[name])
        progress.updates += returned.get("updates", ())
    updates.count(step)


def to_record(step: Step, name: str, written: list[list[Any]], seen: Iterable[str]) -> Record:
    """`over` tells what the keys held that the call replaces, since a person may edit them before the turn ends.

    `follows` tells what earlier calls wrote to the keys that it read, since a read is of the state at the step's start.
    """
    replaced = _replaced(step, [*_by_workflow(step, name), *written]) if step.execution.compiled else ()
    over = {key: reads.observe(step, f"#state/{key}") for key in sorted(replaced)}
    follows = _writes_to(step, [key for key in step.execution.schema.hints if f"#state/{key}" in seen])
    return {field: it for field, it in {"updates": written, "over": over, "follows": follows}.items() if it}


def follows_same_writes(step: Step, returned: Record) -> bool:
    return _writes_to(step, list(follows := returned.get("follows", {}))) == dict(follows)


def without_outdated(step: Step, name: str, returned: Record) -> Record:
    """An edit that came after the call counts, and not what the call wrote."""
    over = returned.get("over", {})
    may_be_edited = over.keys() & reads.edited_midway(step)
    edited = {key for key in may_be_edited if not reads.still_finds(step, f"#state/{key}", over[key])}
    if not edited:
        return returned
    kept = [it for it in returned.get("updates", ()) if it[0] not in edited]
    # A workflow's writes are in its own entries, so the edit is written again after them.
    for key in sorted(edited & _replaced(step, _by_workflow(step, name))):
        kept.append([key, storable(updates.state_of(step)[key]), "replace"])
    return returned | {"updates": kept}


def _check_side_by_side(step: Step, calls: Sequence[tuple[str, Record]]) -> None:
    """The calls of one reply read the same state, so one's value would replace another's."""
    first_writer: dict[str, str] = {}
    for name, returned in calls:
        tool = name if name in step.progress.writers else returned["tool"]
        for key in _replaced(step, [*_by_workflow(step, name), *returned.get("updates", ())]):
            if key in first_writer:
                cause = f"calls of '{first_writer[key]}' and '{tool}' in one reply both set the state's key '{key}'"
                remedy = "Give it a reducer, as in Annotated[int, operator.add], and have each call write its change."
                raise Unworkable(cause, remedy, fatal=True)
            first_writer[key] = tool


def _replaced(step: Step, written: Iterable[list[Any]]) -> set[str]:
    schema = step.execution.schema
    return {key for key, _, *replaces in written if key in schema.hints and (replaces or not schema.has_reducer(key))}


def _by_workflow(step: Step, name: str) -> list[list[Any]]:
    entries = (step.journal.ledger.trace(path).entry or {} for path in step.progress.writers.get(name, ()))
    return [each for entry in entries for each in written_by(entry)]


def _writes_to(step: Step, keys: Sequence[str]) -> dict[str, str]:
    stored = [write.stored for write in updates.writes_so_far(step)] if keys else []
    return {key: step.shared(_Fingerprints).of([it for it in stored if it[0] == key]) for key in keys}


class _Fingerprints(dict[int, tuple[Any, str]]):
    """Each write with its text, by its id, so that a long turn dumps it once."""

    def of(self, writes: list[Any]) -> str:
        """The same as `fingerprint(writes, typed=True)`."""
        self.update({id(it): (it, fingerprinted_text(it, typed=True)) for it in writes if id(it) not in self})
        return fingerprint_of_list(self[id(it)][1] for it in writes)
