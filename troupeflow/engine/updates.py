"""The typed state as a step sees it, and the updates that steps make.

An entry holds its step's updates. So the state at any step is the updates of the entries upstream of it, in order,
whether those were just made, replayed, inherited by a fork or edited.
"""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from langgraph.types import Overwrite

from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import member_at
from troupeflow.engine.step import OF_THE_PROMPT, Step, storable
from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.errors import StepError, WritesClash
from troupeflow.state.typed_state import Update, Values, holds_secret
from troupeflow.state.values import fingerprint, restore
from troupeflow.state.workspace import written_by

IN_CALL_ORDER = f"{OF_THE_PROMPT}writes in call order"
"""An agent's decision: whether its later calls see what a workflow wrote as its tool."""


class Write(NamedTuple):
    path: str
    number: int
    """Its place among the writes of that path."""
    stored: list[Any]


def writers_in(path: str, entry: Record) -> list[str]:
    return [*entry.get("writers", ()), *([path] if written_by(entry) else ())]


def updates_of(execution: ExecutionContext, writers: Iterable[str]) -> list[Update]:
    return typed(execution, in_order(execution, _entries(execution, writers)))


def in_order(execution: ExecutionContext, entries: Iterable[tuple[str, Record]]) -> list[Write]:
    """What the entries wrote. An agent's `places` put the writes of the workflows that it called among its own."""
    writes: list[Write] = []
    for path, entry in entries:
        known = [(place, it) for place, it in enumerate(written_by(entry)) if it[0] in execution.schema.hints]
        own = [(place, Write(path, number, it)) for number, (place, it) in enumerate(known)]
        inside = []
        while "places" in entry and writes and paths.is_within(writes[-1].path, path):
            name = writes[-1].path.removeprefix(paths.join(path, "")).partition("/")[0]
            inside.append((entry["places"].get(name, 0), writes.pop()))
        writes += [write for _, write in sorted([*reversed(inside), *own], key=lambda placed: placed[0])]
    return writes


def typed(execution: ExecutionContext, writes: Iterable[Write]) -> list[Update]:
    schema, updates = execution.schema, list[Update]()
    for path, place, (key, data, *replaces) in writes:
        value = schema.typed(key, data)
        if schema.takes_messages(key):  # The reducer would make up new ids at each replay.
            earlier = execution.journal.ledger.creation.get("initial", {}).get(key)
            for number, message in enumerate(value):
                message.id = message.id or fingerprint([earlier, path, place, number])
        updates.append((key, Overwrite(value) if replaces and schema.has_reducer(key) else value))
    return updates


def with_those_inside(execution: ExecutionContext, path: str, entry: Record) -> list[list[Any]]:
    """The entry's `updates` with those of its `writers`, as stored. Messages keep the ids that they were given."""
    writes = in_order(execution, [*_entries(execution, entry["writers"]), (path, entry | {"writes": None})])
    stored = []
    for (_, _, (key, data, *replaces)), (_, value) in zip(writes, typed(execution, writes), strict=True):
        if execution.schema.takes_messages(key):
            data = storable(value.value if replaces else value)
        stored.append([key, data, *replaces])
    return stored


def writes_so_far(step: Step) -> list[Write]:
    """The step's own, and those of the workflows that it has called as tools."""
    return [*step.progress.counted.writes, *_uncounted(step)]


def count(step: Step, writers: Iterable[str] = ()) -> None:
    """An agent's updates so far now stand, and after them those of a workflow that it called."""
    counted, own = step.progress.counted, _uncounted(step)
    counted.writes += [*own, *in_order(step.execution, _entries(step.execution, writers))]
    counted.own += len(own)


def _uncounted(step: Step) -> list[Write]:
    # Messages get their ids from the path, and the recorded reads of an earlier release hold ids made without it.
    path = "" if step.decided(IN_CALL_ORDER) is False else step.path
    known = [it for it in step.progress.updates if it[0] in step.execution.schema.hints]
    start = step.progress.counted.own
    return [Write(path, number, it) for number, it in enumerate(known[start:], start)]


def own_writers(step: Step) -> list[str]:
    writers, ranks = step.progress.writers, step.progress.ranks
    return [path for name in sorted(writers, key=lambda name: ranks.get(name, 0)) for path in writers[name]]


def initial_state(execution: ExecutionContext) -> dict[str, Any]:
    return execution.schema.load(execution.journal.ledger.creation.get("initial", {}))


def state_of(step: Step) -> Values:
    """At its start; or for a pattern's node, with what its members have written so far."""
    execution = step.execution
    if step.progress.state is not None:
        return execution.schema.fold(step.progress.state, updates_of(execution, own_writers(step)))
    return _state_before(step)


def state_so_far(step: Step) -> Values:
    """With the step's own updates."""
    execution, counted = step.execution, step.progress.counted
    if not (end := len(counted.writes)):
        return execution.schema.fold(state_of(step), typed(execution, _uncounted(step)))
    start, values = counted.folded or (0, state_of(step))
    values = execution.schema.fold(values, typed(execution, counted.writes[start:end]))
    counted.folded = end, values
    # A reducer may change these in place. Other keys may hold an object, such as a connection, that must stay itself.
    written = {write.stored[0] for write in counted.writes[:end]}
    own = {key: copy.deepcopy(values[key]) for key in written if not execution.schema.is_pure(key)}
    return execution.schema.fold(values | own, typed(execution, _uncounted(step)))


def _state_before(step: Step) -> Values:
    execution, parent = step.execution, step.parent
    if parent is None or not execution.schema.hints:
        return initial_state(execution)
    fold, earlier = execution.schema.fold, parent.progress.earlier_writers
    values = parent.progress.state
    if values is None:
        values = state_so_far(parent)
    elif len(upstream := list(filter(step.is_upstream, earlier))) < len(earlier):
        # A compiled DAG's channels also hold what other branches wrote, which a `Run` might not have got to yet.
        start = _state_before(parent)
        of_all, of_upstream = (fold(start, updates_of(execution, writers)) for writers in (earlier, upstream))
        values = {**of_upstream, **edited_keys(of_all, values)}
    return fold(values, updates_of(execution, filter(step.is_upstream, own_writers(parent))))


def edited_keys(expected: Values, found: Values) -> dict[str, Any]:
    """The keys that `update_state` has changed."""
    return {key: it for key, it in found.items() if key not in expected or not _equal(expected[key], it)}


def add_update(step: Step, key: str, value: Any, *, must_fit: bool = True) -> None:
    replaces = ["replace"] if isinstance(value, Overwrite) else []
    check_update(step, key, data := storable(value.value if replaces else value), must_fit=must_fit)
    step.progress.updates.append([key, data, *replaces])


def check_update(step: Step, key: str, data: Any, *, must_fit: bool = True) -> None:
    if step.execution.compiled and holds_secret(restore(data)):
        cause = f"a secret cannot go into the state's key '{key}', which LangGraph would store as it is"
        raise StepError(cause, "Pass it in `context=`, or return it as the step's value.", fatal=True)
    try:
        if must_fit:  # At first without the step's own updates, which may be thousands.
            check_fit(step.execution, key, data, lambda: state_of(step))
    except StepError:
        check_fit(step.execution, key, data, lambda: state_so_far(step))
    if dropped := step.execution.schema.dropped_keys(key, data):
        cause = f"The state's key '{key}' leaves out {dropped[0]!r}, which its TypedDict does not name"
        warnings.warn(f"{cause}. Add it there, or annotate with `dict`.", stacklevel=1)
    if isinstance(data, dict) and step.execution.schema.loses_fields(key, data, lambda: state_of(step)):
        warnings.warn(
            f"The reducer of the state's key '{key}' is given an object of the key's class, and not the dict that was "
            "written, so other fields may be lost. Have it read `new.model_dump(exclude_unset=True)`.",
            stacklevel=1,
        )
    if not step.execution.schema.reduces_alike(key, data):
        warnings.warn(
            f"The reducer of the state's key '{key}' gives another result each time. It runs again whenever the state "
            "is read, so a resume may repeat the steps that read it. Make times and ids, such as a message's, in the "
            "step that writes them.",
            stacklevel=1,
        )


def check_fit(execution: ExecutionContext, key: str, data: Any, current: Callable[[], Values]) -> None:
    try:
        execution.schema.check(key, data, current)
    except ValueError as error:
        raise StepError(str(error), "Give a value of that type, or change the annotation.") from None


def warn_of_unedited_keys(execution: ExecutionContext, path: str, entry: Record) -> None:
    """For a pattern whose result is edited. A step inside may have put that result, or an item, into the state."""
    whole = entry["value"]
    items = whole.values() if isinstance(whole, dict) else whole if isinstance(whole, list) else ()
    for writer in entry.get("writers", ()):
        made = execution.journal.ledger.trace(writer).entry or {}
        if made.get("writes") not in (None, entry.get("writes")) and made["value"] in [whole, *items]:
            warnings.warn(
                f"The edit of '{path or execution.root.name}' does not change the state's key '{made['writes']}', "
                f"which '{writer}' wrote. Give `writes` to the pattern, and not to that step.",
                stacklevel=1,
            )


def hand_on_updates(step: Step, entry: Record) -> None:
    """Give the parent the step's updates, unless a step beside it wrote a key that cannot take two."""
    parent, execution = step.parent, step.execution
    if parent is None or not (writers := writers_in(step.path, entry)):
        return
    keys = {key for path in writers for key, *_ in _written_at(execution, path) if key in execution.schema.hints}
    single = {key for key in keys if not execution.schema.has_reducer(key)}
    if step.member.leaf:  # A pattern's own replacement is a person's edit.
        execution.overwritten |= {key for key, _, *replaces in written_by(entry) if replaces}
    may_clash = (single or keys & execution.overwritten) and not parent.member.leaf
    for other in [*parent.progress.earlier_writers, *parent.progress.superstep.writers] if may_clash else ():
        if paths.is_within(other, step.path) or step.is_upstream(other):
            continue
        theirs = {key for key, *_ in _written_at(execution, other)}
        if both := single & theirs:
            raise WritesClash(*two_writers(other, step.path, min(both)), fatal=True)
        if both := keys & theirs & _overwritten_by(execution, [other, *writers]):
            cause = f"'{other}' and '{step.path}' both write the state's key '{min(both)}', and one overwrites it"
            raise WritesClash(f"{cause} while they run side by side", "Make one need the other.", fatal=True)
    parent.progress.superstep.writers += writers
    parent.progress.writers[step.name] = writers


def _overwritten_by(execution: ExecutionContext, writers: Iterable[str]) -> set[str]:
    ledger = execution.journal.ledger
    leaves = (path for path in writers if not ledger.children(path) or _is_agent(ledger, path))
    return {key for path in leaves for key, _, *replaces in _written_at(execution, path) if replaces}


def two_writers(first: str, second: str, key: str) -> tuple[str, str]:
    cause = f"'{first}' and '{second}' run side by side and both write the state's key '{key}', which has no reducer"
    return cause, "Annotate it with one, as in Annotated[list, operator.add], or make one step need the other."


def _entries(execution: ExecutionContext, writers: Iterable[str]) -> list[tuple[str, Record]]:
    return [(path, execution.journal.ledger.trace(path).entry or {}) for path in writers]


def _written_at(execution: ExecutionContext, path: str) -> list[list[Any]]:
    return written_by(execution.journal.ledger.trace(path).entry or {})


def _is_agent(ledger: Ledger, path: str) -> bool:
    return (ledger.trace(path).entry or {}).get("kind") == "agent"


def _equal(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(first == second)
    except ValueError:  # An array has no single answer.
        return True


def final_state(execution: ExecutionContext, until: str | None = None, before: str | None = None) -> Mapping[str, Any]:
    """Of a run as it stands. Until it is done, steps count in the order in which they finished."""
    ledger = execution.journal.ledger
    root = ledger.trace("").entry if ledger.status == "done" else None
    writers = writers_in("", root) if root else list(_writers_so_far(ledger, ""))
    if until is not None or before in ledger.entries:
        last = ledger.entries[until or before or ""]["order"] - (until is None)
        writers = [path for path, entry in _entries(execution, writers) if entry.get("order", 0) <= last]
    state, writes = initial_state(execution), in_order(execution, _entries(execution, writers))
    with contextlib.suppress(Exception):
        return execution.schema.fold(state, typed(execution, writes))
    for write in writes:
        try:
            state = execution.schema.fold(state, typed(execution, [write]))
        except Exception:  # A tool may remove what its agent added, which does not count until the agent has finished.
            around = (ledger.trace(path).origin for path in paths.ancestors(write.path) if path not in writers)
            if not any((member := member_at(execution.root, it)) and member.kind == "agent" for it in around):
                raise
    return state


def _writers_so_far(ledger: Ledger, path: str) -> Iterator[str]:
    """Without those inside a member that failed or lost, where its pattern has gone on."""
    children = ledger.children(path)
    finished = [each for each in children if each in ledger.entries]
    for child in sorted(finished, key=lambda each: ledger.entries[each]["order"]):
        yield from writers_in(child, ledger.entries[child])
    for child in children:
        if child not in ledger.entries and (ledger.trace(child).open or not ledger.trace(path).open):
            yield from _writers_so_far(ledger, child)
