"""Entries that a person changed in a compiled graph's state, with `update_state` or `Command(update=…)`."""

import logging
import warnings
from collections.abc import Mapping

from troupeflow.engine.approval import checked_edit
from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import Member, member_at
from troupeflow.engine.memo import edited_entry
from troupeflow.engine.step import Result, Step
from troupeflow.engine.superstep import Superstep
from troupeflow.graphs import node_state
from troupeflow.graphs.invocation import label_of
from troupeflow.graphs.wiring import Node, Wiring
from troupeflow.journal.journal import Journal
from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.runs import tasks
from troupeflow.state import paths
from troupeflow.state.errors import UsageError
from troupeflow.state.graph_state import PROGRESS
from troupeflow.state.questions import Edit
from troupeflow.state.text import shorten
from troupeflow.state.typed_state import TypedState
from troupeflow.state.values import fingerprint, restore


async def take_edits(pattern: Step, workspace: Mapping[str, Record]) -> dict[str, Record]:
    """Make the journal agree with the state. Gives the edited entries, checked and typed like a step's own."""
    ledger, edited = pattern.journal.ledger, {}
    for path, entry in workspace.items():
        known, value = ledger.entries.get(path), _value_in(path, entry)
        is_changed = known is None or fingerprint(known["value"]) != fingerprint(value)
        if is_changed and not _is_outdated(ledger, path, entry):
            _refuse_inside_a_subgraph(pattern, path)
            origin = ledger.trace(path).origin if ledger.trace(path).key or known else _origin_of(pattern, path)
            member = None if known and known.get("note") else member_at(pattern.execution.root, origin)
            value = (await checked_edit(member, Edit(restore(value)), f"'{path}'"))["value"]
            pattern.journal.add(edited_entry(ledger, pattern.execution.schema, path, value, member, origin))
            edited[path] = node_state.shown(ledger.entries[path])
            if member and (key := member.rules.writes):
                cause = "The entry '%s' was edited. That does not change the state's key '%s', which its step writes."
                logging.getLogger("troupeflow").warning(cause, path, key)
    return edited


async def idle_step(wiring: Wiring, schema: TypedState, state: node_state.State) -> Step:
    """`update_state` follows the last node's edges again, with nothing running. So the state alone must decide."""
    creation = tasks.creation_record("…")
    journal = await Journal.create(tasks.new_head("", creation, None), None, [creation])
    execution = ExecutionContext(journal, wiring.owner, schema=schema)
    return Step(execution, wiring.owner, Result(None), name=state[PROGRESS]["path"])


async def label_after_edit(wiring: Wiring, node: Node, schema: TypedState, state: node_state.State) -> str:
    pattern, name = await idle_step(wiring, schema, state), state[PROGRESS]["path"]
    workspace = dict(state.get("workspace", {}))
    for path, entry in workspace.items():
        key = path[len(paths.join(name, "")) :]
        member: Member | None = wiring.owner.members.get(key if key in wiring.owner.members else key.partition("#")[0])
        value = restore(_value_in(path, entry))
        workspace[path] = {"value": Edit(member.accept(value) if member and "/" not in key else value)["value"]}
    state = {**state, "workspace": workspace}
    return await label_of(node, node_state.step_at(pattern, wiring, node.name, state, Superstep(), after=True))


def _refuse_inside_a_subgraph(pattern: Step, path: str) -> None:
    member = paths.join(pattern.path, path[len(paths.join(pattern.path, "")) :].partition("/")[0])
    if member == path:
        return
    trace, where = pattern.journal.ledger.trace(member), "that subgraph's state, from get_state(config, subgraphs=True)"
    if trace.open:
        cause = f"the entry '{path}' belongs to '{member}', which has not finished"
        raise UsageError(cause, f"Set it to None here, and edit it in {where}.")
    if trace.failed_once and not pattern.member.rules.retries:
        cause = f"The entry '{path}' belongs to '{member}', which failed, so this edit may not reach its steps"
        warnings.warn(f"{cause}. Edit it in {where}.", stacklevel=1)


def _is_outdated(ledger: Ledger, path: str, entry: Record) -> bool:
    """A node that stopped halfway has undone or remade this entry, and the state does not show that yet."""
    if "version" not in entry or path not in ledger.versions:
        return False
    known = ledger.entries.get(path)
    return known is None or (known["version"] > entry["version"] and known["key"] is not None)


def _value_in(path: str, entry: object) -> object:
    if not isinstance(entry, Mapping) or "value" not in entry:
        remedy = f"Write {{'workspace': {{{path!r}: {{'value': …}}}}}}."
        raise UsageError(f"the workspace's entry '{path}' is {shorten(repr(entry), 60)}, which has no value", remedy)
    return Edit(entry["value"])["value"] if not _is_encoded(entry["value"]) else entry["value"]


def _is_encoded(data: object) -> bool:
    if isinstance(data, dict):
        return all(isinstance(key, str) and _is_encoded(item) for key, item in data.items())
    return (
        all(map(_is_encoded, data)) if isinstance(data, list) else data is None or type(data) in (str, int, float, bool)
    )


def _origin_of(pattern: Step, path: str) -> list[str]:
    key = path[len(paths.join(pattern.path, "")) :]
    key = key.partition("#")[0] if pattern.member.kind in ("loop", "map") else key
    if not paths.is_within(path, pattern.path) or key not in pattern.member.members:
        steps = ", ".join(paths.join(pattern.path, key) for key in pattern.member.members)
        remedy = f"Its steps are: {shorten(steps, 300)}. Set it to None with update_state."
        raise UsageError(f"the workspace has an entry '{path}', and no step of '{pattern.member.name}' does", remedy)
    return [] if pattern.member.child(key) is pattern.execution.root else [*pattern.origin, key]
