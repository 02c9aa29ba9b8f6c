"""How an execution of a run opens and closes, whether a `Run` or LangGraph's caller drives it."""

from troupeflow.engine.execution import ExecutionContext, Paused, Reason
from troupeflow.engine.step import Result
from troupeflow.engine.undo import cancel_open, undo_run
from troupeflow.journal.ledger import NOTHING, Ledger
from troupeflow.state.errors import Fault, RunFailed, TroupeflowError
from troupeflow.state.text import dumps

_MOST_PRESSING_FIRST: tuple[Reason, ...] = ("question", "budget", "step")


def open_execution(execution: ExecutionContext) -> None:
    ledger = execution.journal.ledger
    crashed = ledger.status == "running"
    execution.journal.append("run_started")
    if crashed:
        cancel_open(execution, ledger.traces)


async def close_execution(execution: ExecutionContext, outcome: Result | Paused | TroupeflowError) -> None:
    if isinstance(outcome, Result):
        _adopt_sources(execution, outcome)
        await end_execution(execution, "run_completed", value=outcome.data)
    elif isinstance(outcome, Paused):
        reason = next(
            reason for reason in _MOST_PRESSING_FIRST if reason in execution.pauses and _stands(execution, reason)
        )
        await end_execution(execution, "run_paused", reason=reason, text=execution.pauses[reason])
    else:
        await undo_run(execution)
        await end_execution(
            execution, "run_failed", error=outcome.fault().model_dump(), not_undone=_failed_undos(execution)
        )


async def cancel_execution(execution: ExecutionContext) -> None:
    cancel_open(execution, execution.journal.ledger.traces)
    await end_execution(execution, "run_cancelled")


async def end_execution(execution: ExecutionContext, kind: str, **fields: object) -> None:
    execution.journal.append(kind, usage=dict(execution.journal.ledger.usage_within.get("", NOTHING)), **fields)
    await execution.journal.flush()


def _adopt_sources(execution: ExecutionContext, output: Result) -> None:
    """What it cites from a thread's earlier turns becomes the run's own, so that its report can be read alone."""
    journal, text = execution.journal, dumps(output.data) if execution.turns else ""
    for name, source in execution.earlier_sources().items():
        if name in text and name not in journal.ledger.sources:
            journal.append("source", id=name, source=source)


def _stands(execution: ExecutionContext, reason: Reason) -> bool:
    """A question is withdrawn when its step is no longer needed, as when a competition is won without it."""
    return reason != "question" or bool(execution.journal.ledger.pending()) or len(execution.pauses) == 1


def _failed_undos(execution: ExecutionContext) -> list[object]:
    faults = []
    for event in reversed(execution.journal.ledger.events):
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
