"""Keys of the typed state that a person changed in a compiled graph.

A pattern that starts again makes its state anew from its steps' updates. So an edit is recorded with the node that it
was made before, and is put back when that node's turn comes again.
"""

import contextlib
import warnings
from collections import Counter
from collections.abc import Container
from typing import Any

from langgraph.types import Overwrite

from troupeflow.engine import updates
from troupeflow.engine.step import Step
from troupeflow.graphs import node_state
from troupeflow.graphs.node_state import ITEM, State
from troupeflow.graphs.wiring import Node
from troupeflow.runs import tasks
from troupeflow.state.graph_state import PROGRESS
from troupeflow.state.patches import difference
from troupeflow.state.typed_state import TypedState, Update, Values
from troupeflow.state.values import encode, same_json
from troupeflow.state.workspace import written_by

_EDITED, _EDITED_AROUND, _LAST_EDITED = "keys edited before ", "keys edited around it", "keys as last edited"


def place_of(node: Node, state: State) -> str:
    return f"{node.id} {node_state.visits(state, node)}"


def first_values(pattern: Step, state: State) -> Values:
    """The keys as the pattern's graph began with them. `Command(update=…)` may since have changed those around it."""
    now, schema = updates.state_of(pattern), pattern.execution.schema
    if (stored := state[PROGRESS].get("first_values")) is None:
        return now
    moved = [key for key, data in stored_values(now).items() if key not in stored or not same_json(stored[key], data)]
    same = {key: it for key, it in now.items() if key not in moved}
    return same | {key: schema.typed(key, stored[key]) for key in moved if key in stored}


def stored_values(values: Values) -> dict[str, Any]:
    return dict(tasks.initial_record(values, strict=False).get("initial", {}))


def with_outer_edits(pattern: Step, state: State) -> State:
    """A subgraph that is under way keeps its own channels, so its nodes are shown what has changed around it."""
    schema = pattern.execution.schema
    if "first_values" not in state[PROGRESS]:
        return state
    first, now = first_values(pattern, state), updates.state_of(pattern)
    if not (moved := schema.changed(first, now)):
        return state
    written = _written(pattern, state)
    own, rebased = schema.changed(schema.fold(first, written), state), schema.fold(now, written)
    if both := sorted(moved.keys() & own.keys()):
        cause = f"The key '{both[0]}' was edited both inside '{pattern.member.name}' and around it"
        warnings.warn(f"{cause}. The edit inside counts.", stacklevel=1)
    return {**state, **{key: rebased[key] for key in moved.keys() - own.keys()}}


def record(pattern: Step, state: State, place: str | None) -> bool:
    """Whether a key has been edited since the last call. `place` is `None` if no node is left to run."""
    if not (schema := pattern.execution.schema).hints:
        return False
    written, unset, edited = _written(pattern, state), state[PROGRESS].get("unset", ()), dict[str, Any]()
    made, writes = schema.fold(first_values(pattern, state), written), Counter(key for key, _ in written)
    last = pattern.decided(_LAST_EDITED) or {}
    # An edit that no step has written over still stands, so to set the old value again is an edit too.
    standing = {key: schema.typed(key, it) for key, (it, n) in last.items() if key in schema.hints and n == writes[key]}
    new = schema.changed(made | standing, state)
    for key, value in (standing | schema.changed(made, state) | new).items():
        with contextlib.suppress(ValueError):  # An object that only LangGraph can store came with the input.
            is_emptied = key in unset and (not value if schema.has_reducer(key) else value is None)
            edited |= {} if is_emptied else {key: encode(value)}
    if news := {key: [data, writes[key]] for key, data in edited.items() if key in new}:
        pattern.decide(_LAST_EDITED, last | news)
    pattern.execution.edited_keys |= edited.keys()
    _warn_of_overwritten(pattern, state)
    if pattern.journal.ledger.pending():
        pattern.execution.edited_with_answer |= edited.keys()
    earlier = pattern.decided(f"{_EDITED}{place}") or {}
    due = {key: data for key, data in earlier.items() if key in last and last[key][1] is None}
    if edited or earlier:
        pattern.decide(f"{_EDITED}{place}", due | edited)
    return bool(news)


def _warn_of_overwritten(pattern: Step, state: State) -> None:
    schema = pattern.execution.schema
    moved = stored_values(schema.changed(first_values(pattern, state), updates.state_of(pattern)))
    if same_json(moved, known := pattern.decided(_EDITED_AROUND) or {}):
        return
    pattern.decide(_EDITED_AROUND, moved)  # What is written from now on comes after the edit.
    new = {key for key in moved if not schema.has_reducer(key) and not same_json(moved[key], known.get(key))}
    for key in sorted(new & {key for key, _ in _written(pattern, state)}):
        warnings.warn(
            f"A step in '{pattern.member.name}' has written the key '{key}', so the edit around it does not count. "
            "Edit the key in that pattern's own state, from get_state(config, subgraphs=True).",
            stacklevel=1,
        )


def _written(pattern: Step, state: State) -> list[Update]:
    """From the records, since the state still holds the updates of steps that were undone."""
    made = {it["step"]: it for it in pattern.journal.ledger.records if it["type"] == "step_completed"}
    writers = state[PROGRESS].get("writers", {})
    entries = [(path, made.get(path, {})) for path in sorted(writers, key=writers.__getitem__)]
    return updates.typed(pattern.execution, updates.in_order(pattern.execution, entries))


def without_undone(pattern: Step, state: State) -> tuple[dict[str, Any], dict[str, Any]]:
    """The updates that take back what undone steps wrote, unless a person has edited it since. Also the progress."""
    schema, first, stored = pattern.execution.schema, first_values(pattern, state), state[PROGRESS]
    writers = {path: it for path, it in stored.get("writers", {}).items() if path in pattern.journal.ledger.entries}
    of_all = schema.fold(first, _written(pattern, state))
    left = schema.fold(first, _written(pattern, {PROGRESS: {"writers": writers}}))
    keys = schema.changed(left, of_all).keys() - schema.changed(of_all, state).keys()
    progress = difference({"writers": stored.get("writers", {})}, {"writers": writers})
    progress |= {"unset": sorted({*stored.get("unset", ()), *(keys - left.keys())})} if keys else {}
    return schema.restoring(keys, left, state), progress


def has_any(pattern: Step) -> bool:
    return any(about.startswith(_EDITED) for about in pattern.trace.decisions)


class PutBack:
    """The edits that were made before a superstep. All its nodes see them, and only the first may write them."""

    def __init__(self) -> None:
        self._edited: Values = {}
        self._written: dict[tuple[Any, ...], list[Update]] = {}
        self._replaced: set[str] = set()

    def into(self, pattern: Step, node: Node, state: State) -> tuple[State, dict[str, Any]]:
        """The state with the edits, and the updates that bring the channels there."""
        if not (pattern.execution.compiled and (edited := pattern.decided(_EDITED + place_of(node, state)))):
            return state, {}
        schema, is_first = pattern.execution.schema, not self._edited
        self._edited = values = {key: schema.typed(key, data) for key, data in edited.items() if key in schema.hints}
        missing = schema.updates_between(schema.values_in(state), schema.changed(state, values)) if is_first else {}
        return {**state, **values}, missing

    def note(self, node: Node, state: State, written: list[Update]) -> None:
        self._written[node.id, *state.get(ITEM, ())[:1]] = written
        for key in self._replaced.intersection(key for key, _ in written):  # A limit on concurrency held it back.
            warnings.warn(f"An edit of '{key}' is put back, so what '{node.name}' writes there is lost.", stacklevel=1)

    def updates(self, schema: TypedState, missing: dict[str, Any]) -> list[Update]:
        """In one superstep, LangGraph refuses a second value of a key, and drops what is beside an `Overwrite`."""
        written = [update for _, updates in sorted(self._written.items()) for update in updates]
        set_anew = {key for key, it in written if isinstance(it, Overwrite) or not schema.has_reducer(key)}
        missing = {key: it for key, it in missing.items() if key not in set_anew}
        self._replaced = {key for key, it in missing.items() if isinstance(it, Overwrite)}
        last = schema.fold(self._edited, [update for update in written if update[0] in self._replaced])
        return list((missing | {key: Overwrite(last[key]) for key in self._replaced}).items())


def note_reset(pattern: Step, keys: Container[str]) -> None:
    """These keys lose their edits until those are put back, which must not pass for a person's edit."""
    if reset := {key: [None, None] for key in (pattern.decided(_LAST_EDITED) or {}) if key in keys}:
        pattern.decide(_LAST_EDITED, pattern.decided(_LAST_EDITED) | reset)


def warn_of_lost(pattern: Step, has_nodes: bool) -> None:
    """For a pattern that starts again. `has_nodes` says whether its members are nodes this time."""
    edits = {about: keys for about, keys in pattern.trace.decisions.items() if about.startswith(_EDITED)}
    lost = {key for about, keys in edits.items() for key in keys if not has_nodes or about == f"{_EDITED}None"}
    lost -= {key for about, keys in edits.items() for key in keys if has_nodes and about != f"{_EDITED}None"}
    written = {key for record in pattern.journal.ledger.records for key, *_ in written_by(record)}
    if keys := sorted(lost & written if has_nodes else lost):
        warnings.warn(
            f"'{pattern.member.name}' starts again, and its steps write the edited key '{keys[0]}' anew. "
            "Edit the entry of the step that writes it too, or edit the key at a breakpoint.",
            stacklevel=1,
        )
