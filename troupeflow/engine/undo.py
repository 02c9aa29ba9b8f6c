"""Compensation: takes back the effects of finished steps, newest first."""

from collections.abc import Collection, Iterable

from troupeflow.engine import user_code
from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import member_at
from troupeflow.state.errors import TroupeflowError
from troupeflow.state.workspace import Workspace


async def undo_run(drive: ExecutionContext) -> None:
    """Undo all that can be. Entries that neither were undone nor read one that was are kept for a resume."""
    ledger = drive.journal.ledger
    await _compensate(drive, ledger.traces)
    if undone := [path for path, trace in ledger.traces.items() if trace.undo == "done"]:
        _drop(drive, *ledger.affected(undone))


async def discard(drive: ExecutionContext, steps: Iterable[str], inside: str, failing: str | None = None) -> None:
    """Undo and forget `steps`, all within them and all made from them, while the step `inside` goes on.

    It awaits nothing after the drop, so what the caller records next is stored with it. The step `failing`
    is about to be recorded as failed, and so is not cancelled.
    """
    stale, enclosing = drive.journal.ledger.affected(steps, [inside])
    await _compensate(drive, stale | enclosing)
    _drop(drive, stale, enclosing, failing)


def cancel_open(drive: ExecutionContext, steps: Iterable[str]) -> None:
    """Close steps that were started and will not go on, the innermost first."""
    for path in sorted(steps, reverse=True):
        drive.kept.pop(path, None)
        if drive.journal.ledger.traces[path].open:
            drive.journal.append("step_cancelled", path)


async def _compensate(drive: ExecutionContext, steps: Collection[str]) -> None:
    journal = drive.journal
    for path, entry in reversed(journal.ledger.finished()):
        if path not in steps or entry.get("inherited") or entry.get("note") or journal.ledger.traces[path].undo:
            continue
        member = member_at(drive.root, entry["origin"])
        if member is None or member.rules.compensate is None or drive.probing:
            continue
        await journal.flush()  # The reason for undoing must outlive a crash, or the step would look finished.
        try:
            await user_code.call(member.rules.compensate, Workspace({path: entry})[path])
        except TroupeflowError as error:
            error.step = path
            journal.append("step_compensated", path, error=error.fault().model_dump())
        else:
            journal.append("step_compensated", path)


def _drop(drive: ExecutionContext, stale: set[str], enclosing: set[str], failing: str | None = None) -> None:
    cancel_open(drive, (stale - {failing}) & drive.journal.ledger.traces.keys())
    drive.journal.append("dropped", paths=sorted(stale), reopened=sorted(enclosing))
