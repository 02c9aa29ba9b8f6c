"""Compensation: takes back the effects of finished steps, newest first."""

from collections.abc import Collection, Iterable

from troupeflow.engine import user_code
from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import member_at
from troupeflow.state.errors import TroupeflowError
from troupeflow.state.workspace import Workspace


async def undo_run(execution: ExecutionContext) -> None:
    """Undo all that can be. Entries that neither were undone nor read one that was are kept for a resume."""
    ledger = execution.journal.ledger
    await _compensate(execution, ledger.traces)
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
    await _compensate(execution, stale | enclosing)
    _drop(execution, stale, enclosing, failing)
    return stale | enclosing


def cancel_open(execution: ExecutionContext, steps: Iterable[str]) -> None:
    """Close steps that were started and will not go on, the innermost first."""
    for path in sorted(steps, reverse=True):
        if execution.journal.ledger.trace(path).open:
            execution.journal.append("step_cancelled", path)


async def _compensate(execution: ExecutionContext, steps: Collection[str]) -> None:
    journal = execution.journal
    for path, entry in reversed(journal.ledger.finished()):
        if path not in steps or entry.get("inherited") or entry.get("note") or journal.ledger.traces[path].undo:
            continue
        member = member_at(execution.root, entry["origin"])
        if member is None or member.rules.compensate is None or execution.probing:
            continue
        await journal.flush()  # The reason for undoing must outlive a crash, or the step would look finished.
        try:
            await user_code.call(member.rules.compensate, Workspace({path: entry})[path])
        except TroupeflowError as error:
            error.step = path
            journal.append("step_compensated", path, error=error.fault().model_dump())
        else:
            journal.append("step_compensated", path)


def _drop(execution: ExecutionContext, stale: set[str], enclosing: set[str], failing: str | None = None) -> None:
    cancel_open(execution, (stale - {failing}) & execution.journal.ledger.traces.keys())
    execution.journal.append("dropped", paths=sorted(stale), reopened=sorted(enclosing))
