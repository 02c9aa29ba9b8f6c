"""How a pass over a run opens and closes, whether a `Run` or a host graph drives it."""

from troupeflow.engine.execution import ExecutionContext, Paused, Reason
from troupeflow.engine.step import Result, Step
from troupeflow.engine.undo import cancel_open, undo_run
from troupeflow.journal.ledger import NOTHING, Ledger
from troupeflow.state.errors import Fault, RunFailed, TroupeflowError

_MOST_PRESSING_FIRST: tuple[Reason, ...] = ("question", "budget", "step")


def root_step(drive: ExecutionContext) -> Step:
    task = Result(drive.journal.ledger.creation["task"])
    return Step(drive, drive.root, task, name=drive.root.name if drive.root.leaf else "")


def open_pass(drive: ExecutionContext) -> None:
    ledger = drive.journal.ledger
    crashed = ledger.status == "running"
    drive.journal.append("run_started")
    if crashed:
        cancel_open(drive, ledger.traces)


async def close_pass(drive: ExecutionContext, outcome: Result | Paused | TroupeflowError) -> None:
    if isinstance(outcome, Result):
        await end_pass(drive, "run_completed", value=outcome.data)
    elif isinstance(outcome, Paused):
        reason = next(reason for reason in _MOST_PRESSING_FIRST if reason in drive.holds and _stands(drive, reason))
        await end_pass(drive, "run_paused", reason=reason, text=drive.holds[reason])
    else:
        await undo_run(drive)
        await end_pass(drive, "run_failed", error=outcome.fault().model_dump(), not_undone=_failed_undos(drive))


async def cancel_pass(drive: ExecutionContext) -> None:
    cancel_open(drive, drive.journal.ledger.traces)
    await end_pass(drive, "run_cancelled")


async def end_pass(drive: ExecutionContext, kind: str, **fields: object) -> None:
    drive.journal.append(kind, usage=dict(drive.journal.ledger.usage_within.get("", NOTHING)), **fields)
    await drive.journal.flush()


def _stands(drive: ExecutionContext, reason: Reason) -> bool:
    """A question is withdrawn when its step is no longer needed, as when a competition is won without it."""
    return reason != "question" or bool(drive.journal.ledger.pending()) or len(drive.holds) == 1


def _failed_undos(drive: ExecutionContext) -> list[object]:
    faults = []
    for event in reversed(drive.journal.ledger.events):
        if event["type"] == "run_failed":
            break
        if event["type"] == "step_compensated" and event.get("error"):
            faults.append(event["error"])
    return faults[::-1]


def run_failed(ledger: Ledger, run: object) -> RunFailed:
    fault = Fault(**ledger.ending["error"])
    not_undone = [f" Undoing '{each['step']}' failed too: {each['cause']}." for each in ledger.ending["not_undone"]]
    remedy = (fault.remedy + "".join(not_undone)).strip()
    failure = RunFailed(fault.cause, remedy, step=fault.step, layer=fault.layer, fatal=fault.fatal)
    failure.run = run
    return failure
