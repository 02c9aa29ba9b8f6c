"""Compensation: takes back the effects of steps whose results are not used, newest first."""

import asyncio
import contextlib
import logging
import warnings
from collections.abc import Collection, Iterable
from typing import Any

from langchain_core.messages import ToolMessage

from troupeflow.engine import abandoned, user_code
from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import member_at
from troupeflow.journal.background import submit
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.errors import TroupeflowError
from troupeflow.state.values import encode
from troupeflow.state.workspace import Workspace

# So long a run waits for an abandoned call that it must undo. After that, the undo follows in the background.
PATIENCE_SECONDS = 5.0


async def undo_run(execution: ExecutionContext) -> None:
    """Undo all that can be. Entries that neither were undone nor read one that was are kept for a resume."""
    ledger = execution.journal.ledger
    await compensate(execution, ledger.traces)
    if undone := [path for path, trace in ledger.traces.items() if trace.undo == "done"]:
        _drop(execution, *ledger.affected(undone))


async def discard(
    execution: ExecutionContext, steps: Iterable[str], inside: str, failing: str | None = None
) -> set[str]:
    """Undo and forget `steps`, all within them and all made from them, while the step `inside` goes on. Gives them all.

    It awaits nothing after the drop, so what the caller records next is stored with it. The step `failing`
    is about to be recorded as failed, and so is not cancelled.
    """
    stale, enclosing = execution.journal.ledger.affected(steps, [inside])
    # What a fork has inherited outside, an edit too, is checked against its input when it is reached.
    stale = {path for path in stale if paths.is_within(path, inside)}
    enclosing = {path for path in enclosing if paths.is_within(path, inside) or paths.is_within(inside, path)}
    await compensate(execution, stale | enclosing)
    _drop(execution, stale, enclosing, failing)
    return stale | enclosing


async def undo_inside(execution: ExecutionContext, path: str) -> None:
    """For a pattern that has failed, where the step around it goes on."""
    ledger = execution.journal.ledger
    await compensate(execution, inside := list(ledger.below(path)))
    if undone := [inner for inner in inside if ledger.traces[inner].undo == "done"]:
        await discard(execution, undone, inside=path)


def warn_of_kept_inside(execution: ExecutionContext, path: str) -> None:
    """The next try takes over the workflows that this one called. To undo them would repeat their other steps."""
    ledger = execution.journal.ledger
    for inner in (it for it in ledger.below(path) if it in ledger.entries):
        if (member := member_at(execution.root, ledger.entries[inner]["origin"])) and member.rules.compensate:
            said = f"'{path}' failed its check, but '{inner}' is not undone, even if the next try does not call it."
            warnings.warn(said, stacklevel=1)


def calls_not_undone(execution: ExecutionContext, path: str) -> list[str]:
    """The tools that have worked in this step, and may have had an effect."""
    calls: dict[tuple[str, str], str] = {}
    for event in (it for it in execution.journal.ledger.events if paths.is_within(it["step"], path)):
        if event["type"] == "step_compensated" and not event.get("error"):
            undone = (it for it in calls if paths.is_within(it[0], event["step"]) and event.get("call", it[1]) == it[1])
            calls = {key: calls[key] for key in calls.keys() - set(undone)}
        else:
            worked = event.get("worked", {}) if event.get("inherited") else calls_that_worked([event])
            calls |= {(event["step"], call): tool for call, tool in worked.items()}
    return sorted(set(calls.values()))


def calls_that_worked(records: Iterable[Record]) -> dict[str, str]:
    """Their tools, by call. One that gave sources has only searched. An entry keeps these, as a fork has no calls."""
    returned = (it for it in records if it["type"] == "tool_returned")
    return {it["call"]: it["tool"] for it in returned if not (it["error"] or it["empty"] or it["source_ids"])}


def cancel_open(execution: ExecutionContext, steps: Iterable[str]) -> None:
    """Close steps that were started and will not go on, the innermost first."""
    for path in sorted(steps, reverse=True):
        if execution.journal.ledger.trace(path).open:
            execution.journal.append("step_cancelled", path)


async def undo_refused(execution: ExecutionContext, path: str, entry: Record) -> None:
    """Undo a step that had its effect, and whose result will never be an entry."""
    execution.journal.append("entry", path, **entry, standing="refused")
    await compensate(execution, [path])


async def undo_cut_short(execution: ExecutionContext, path: str, *, timed_out: bool = False) -> None:
    """Undo the steps at or below `path` that a time-out or a lost race stopped in the middle of their work."""
    journal = execution.journal
    for inner in [each for each in (path, *journal.ledger.below(path)) if each in execution.cut_short]:
        await undo_tools(execution, inner)
        entry, call = execution.cut_short.pop(inner), abandoned.take(journal, inner)
        abandoned.give_up(journal, inner)
        member = member_at(execution.root, entry["origin"])
        if member is None or member.rules.compensate is None:
            if timed_out and call and not call.outcome.done():
                said = (
                    "Step '%s' still runs after its time-out. If a replan or a resume starts it again, it runs twice."
                )
                logging.getLogger("troupeflow").warning(said, inner or execution.root.name)
            continue
        if call is None:
            await undo_refused(execution, inner, entry | {"details": {"unfinished": True}})
        elif returned := await _once_returned(member.rules.compensate, inner, entry, call.outcome):
            await undo_refused(execution, inner, returned)


async def compensate(execution: ExecutionContext, steps: Collection[str]) -> None:
    journal = execution.journal
    finished = [(path, found) for path in list(steps) if (found := journal.ledger.trace(path).entry)]
    effects = [(path, it) for path in list(steps) for it in journal.ledger.effects.get(path, {}).values()]
    for path, entry in sorted([*finished, *effects], key=lambda item: -item[1]["order"]):
        if entry["type"] == "tool_effect":
            await undo_tool_call(execution, path, entry["call"])
            continue
        if entry.get("inherited") or entry.get("note") or journal.ledger.traces[path].undo:
            continue
        # A lone agent or function has a graph around it, whose entry is a second record of the same step.
        member = None if execution.root.leaf and not path else member_at(execution.root, entry["origin"])
        if member is None or member.rules.compensate is None or execution.probing:
            continue
        await _undo(execution, member.rules.compensate, path, _as_made(execution, path, entry))


def _as_made(execution: ExecutionContext, path: str, entry: Record) -> Record:
    """A person's edit of a result has not changed the effect."""
    if not entry["details"].get("edited"):
        return entry
    asked = [it for it in execution.journal.ledger.questions.values() if (it["step"], it["kind"]) == (path, "after")]
    return entry | {"value": asked[-1]["value"]} if asked else entry


async def undo_tools(execution: ExecutionContext, path: str) -> None:
    """Undo the tool calls of a step that will not go on from them."""
    for call in reversed(list(execution.journal.ledger.effects.get(path, ()))):
        await undo_tool_call(execution, path, call)


async def undo_tool_call(execution: ExecutionContext, path: str, call: str) -> None:
    if (effect := execution.journal.ledger.effects.get(path, {}).get(call)) is None or execution.probing:
        return
    member = member_at(execution.root, effect["origin"])
    tool = member.rules.tools.get(effect["tool"]) if member else None
    if tool is None or tool.compensate is None:
        return
    about, entry = {name: effect[name] for name in ("call", "tool", "call_id")}, effect
    if running := abandoned.take(execution.journal, path, effect["slot"]):
        entry = await _once_returned(tool.compensate, path, effect | {"details": {}}, running.outcome) or {}
    if entry:
        await _undo(execution, tool.compensate, path, entry, **about)
    else:
        execution.journal.append("effect_dropped", path, call=call)


async def _undo(execution: ExecutionContext, undo: Any, path: str, entry: Record, **about: Any) -> None:
    await execution.journal.flush()  # The reason for undoing must outlive a crash, or the step would look finished.
    try:
        await user_code.call(undo, Workspace({path: entry})[path])
    except TroupeflowError as error:
        error.step = path
        about["error"] = error.fault().model_dump()
        _warn_of_failure(path, error)
    execution.journal.append("step_compensated", path, **about)


async def _once_returned(undo: Any, path: str, entry: Record, outcome: user_code.Outcome) -> Record | None:
    """The entry of an abandoned call; or `None` if it raised, or takes so long that it is undone in the background."""
    if (await asyncio.wait([asyncio.wrap_future(outcome)], timeout=PATIENCE_SECONDS))[0]:
        return _with_value(entry, outcome)
    logging.getLogger("troupeflow").warning("Step '%s' still runs. It is undone when it returns.", path)
    submit(_undo_later(undo, path, entry, outcome))
    return None


def _with_value(entry: Record, outcome: user_code.Outcome) -> Record | None:
    value, error = outcome.result()
    with contextlib.suppress(ValueError):
        entry = entry | {"value": encode(value.content if isinstance(value, ToolMessage) else value)}
    return None if error else entry


async def _undo_later(undo: Any, path: str, entry: Record, outcome: user_code.Outcome) -> None:
    await asyncio.wrap_future(outcome)
    try:
        if returned := _with_value(entry, outcome):
            await user_code.call(undo, Workspace({path: returned})[path])
    except TroupeflowError as error:
        _warn_of_failure(path, error)


def _warn_of_failure(path: str, error: TroupeflowError) -> None:
    said = "Undoing '%s' failed, so its effect stays, and happens again if the step runs again: %s"
    logging.getLogger("troupeflow").warning(said, path, error.cause)


def _drop(execution: ExecutionContext, stale: set[str], enclosing: set[str], failing: str | None = None) -> None:
    cancel_open(execution, (stale - {failing}) & execution.journal.ledger.traces.keys())
    execution.journal.append("dropped", paths=sorted(stale), reopened=sorted(enclosing))
