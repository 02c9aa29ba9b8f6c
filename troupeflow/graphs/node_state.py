"""A node's step from the graph's state, and the state's update from what the node did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langgraph.types import Command

from troupeflow.engine import reads, updates
from troupeflow.engine.step import Progress, Result, Step
from troupeflow.engine.superstep import Superstep
from troupeflow.engine.variables import Codec, inline
from troupeflow.graphs.wiring import END, Node, Wiring
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.graph_state import PROGRESS
from troupeflow.state.patches import difference
from troupeflow.state.typed_state import Update

State = Mapping[str, Any]

ITEM = "@item"
"""In the state that a `Send` gives a node: the item's number, and the name for its step."""

# Prompts and inputs repeat other entries, so they stay in the journal alone.
_SHOWN = ("value", "author", "reads", "version", "usage", "sources", "details", "updates", "writes")


@dataclass(slots=True)
class NodeOutput:
    update: dict[str, Any] = field(default_factory=dict)
    """Of the workflow's own keys."""
    written: list[Update] = field(default_factory=list)
    """To the typed keys."""
    goto: str | None = None

    def for_langgraph(self) -> Any:
        """A plain dict, unless a key is written twice or the node chooses the next."""
        writes = [*((key, it) for key, it in self.update.items() if key != "workspace" or it), *self.written]
        update = dict(writes) if len(dict(writes)) == len(writes) else writes
        return Command(update=update, goto=self.goto or ()) if self.goto or update is writes else update


def shown(entry: Record) -> Record:
    return {name: entry[name] for name in _SHOWN if name in entry}


def first_progress(step: Step) -> dict[str, Any]:
    return {"path": step.path, "input": inline(step.given)}


def step_at(pattern: Step, wiring: Wiring, name: str, state: State, superstep: Superstep, after: bool = False) -> Step:
    """The pattern's step as the node `name` finds it or, with `after`, as it left it."""
    stored, workspace = state[PROGRESS], state.get("workspace", {})
    given = Codec(pattern.execution, pattern.path, None, workspace).load(stored["input"])
    if superstep.stored is None:
        superstep.stored = stored.get("variables", {})
    writers, unset = stored.get("writers", {}), stored.get("unset", ())
    # A channel cannot be emptied, so one that an earlier attempt filled is set to `None`.
    values = pattern.execution.schema.values_in(state)
    values = {key: value for key, value in values.items() if value is not None or key not in unset}
    step = pattern.with_progress(
        Progress(
            given,
            workspace,
            state=values,
            earlier_writers=sorted(writers, key=writers.__getitem__),
            superstep=superstep,
        )
    )
    step.given, codec = given, Codec(pattern.execution, pattern.path, given, workspace)
    if not (name == END and wiring.make_output):
        step.carry = codec.load(_carried(step, wiring, [name] if after else wiring.sources(name), stored)["carry"])
    if "details" in stored or "notes" in stored:
        step.progress.details, step.progress.notes = codec.load([stored.get("details", {}), stored.get("notes", {})])
    return step


def visits(state: State, node: Node) -> int:
    return int(state[PROGRESS].get("nodes", {}).get(node.id, {}).get("visits", 0))


def dump_variables(step: Step, codec: Codec) -> dict[str, Any]:
    superstep = step.progress.superstep
    return {**(superstep.stored or {}), **{name: codec.dump_object(it) for name, it in superstep.variables.items()}}


def output_of(step: Step, wiring: Wiring, node: Node, state: State, carry: Result, more: Record) -> NodeOutput:
    """`carry` is what the node was handed, and `more` is kept with the node, such as the route that it took."""
    progress, stored, codec, superstep = step.progress, state[PROGRESS], step.codec, step.progress.superstep
    superstep.ended += 1
    clock = [superstep.number, superstep.ended]
    carried = _carried(step, wiring, wiring.sources(node.name), stored)
    if step.carry is not carry:
        carried = {"carry": codec.dump(step.carry), "set": clock}
    variables = dump_variables(step, codec)
    old = {"details": stored.get("details", {}), "notes": stored.get("notes", {}), "variables": superstep.stored}
    kept = {"details": progress.details, "notes": progress.notes}
    kept = {name: codec.dump(it) if it else {} for name, it in kept.items()} | {"variables": variables}
    superstep.stored, visit = variables, {**carried, "visits": visits(state, node) + 1, **more}
    if earlier := stored.get("nodes", {}).get(node.id):
        visit = difference(earlier, visit)
    added = {
        "seen": dict.fromkeys(reads.outside(step, progress.seen), True),
        "sources": dict.fromkeys(progress.source_ids, True),
        "writers": {
            path: [clock[0], node.id, *state.get(ITEM, ())[:1], n] for n, path in enumerate(updates.own_writers(step))
        },
        "holds_objects": not codec.is_plain and step.execution.id,
    }
    patch = {"clock": clock, **{key: value for key, value in added.items() if value}}
    patch |= {} if node.for_each else {"nodes": {node.id: visit}}  # The list stays the pattern's carry.
    patch |= difference(old, kept) if any([*old.values(), *kept.values()]) else {}
    written = updates.updates_of(step.execution, updates.own_writers(step))
    update = {"workspace": _entries_changed(step), PROGRESS: patch}
    return NodeOutput(update, step.execution.schema.merged(progress.state or {}, written))


def result_of(pattern: Step, wiring: Wiring, state: State) -> Result:
    """The pattern's result, from the graph's last state. What its nodes gathered becomes the pattern's own."""
    step, stored = step_at(pattern, wiring, END, state, Superstep()), state[PROGRESS]
    result = wiring.make_output(step) if wiring.make_output else step.carry
    writers, start = step.progress.earlier_writers, len(paths.join(step.path, ""))
    pattern.given = step.given
    pattern.progress = Progress(
        result,
        visited=dict.fromkeys((path[start:].partition("/")[0] for path in step.progress.workspace), 0),
        writers={"": writers},
        seen=dict.fromkeys([*stored.get("seen", ()), *step.progress.seen], ""),
        notes=step.progress.notes,
        source_ids=dict.fromkeys([*stored.get("sources", ()), *step.progress.source_ids]),
        details=step.details,
    )
    return result


def _carried(step: Step, wiring: Wiring, sources: list[str], stored: Record) -> Record:
    """What was set last, among the nodes that lead here."""
    known: list[Record] = []
    for name in sources:
        node = wiring.nodes.get(name)
        if node is None:
            known.append({"carry": {"$input": True}, "set": []})
        elif visited := stored.get("nodes", {}).get(node.id):
            known.append({"carry": visited["carry"], "set": visited["set"]})
        elif node.skippable and (path := paths.join(step.path, name)) in step.progress.workspace:
            known.append({"carry": {"$entry": path}, "set": [-1]})  # `update_state` stood in for the node.
    if not known:
        remedy = "Let it run, and then edit its entry."
        if wiring.nodes[name := sources[0]].skippable:
            remedy = f"Give its value, as in {{'workspace': {{'{paths.join(step.path, name)}': {{'value': …}}}}}}."
        raise UsageError(f"the node '{name}' was skipped", remedy)
    return max(known, key=lambda each: each["set"])


def _entries_changed(step: Step) -> dict[str, Any]:
    ledger, before = step.journal.ledger, step.progress.workspace
    ran = [paths.join(step.path, name) for name in step.progress.visited]
    touched = [*step.progress.dropped, *(each for path in ran for each in (path, *ledger.below(path)))]
    made = sorted((path for path in touched if path in ledger.entries), key=lambda path: ledger.entries[path]["order"])
    gone = dict.fromkeys(path for path in touched if path in before and path not in ledger.entries)
    return gone | {path: entry for path in made if (entry := shown(ledger.entries[path])) != before.get(path)}
