"""Drives one run: takes its lease, executes its graph, and lets others pause or cancel that."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future

from troupeflow.engine import billing, outcomes
from troupeflow.engine.approval import record_answers
from troupeflow.engine.budget import Meter
from troupeflow.engine.execution import ExecutionContext, Paused
from troupeflow.engine.step import Result
from troupeflow.engine.user_code import Interrupted
from troupeflow.engine.wrapper import execute
from troupeflow.journal.journal import Journal, Unwritable
from troupeflow.runs.conversations import earlier_turns
from troupeflow.runs.setup import Setup
from troupeflow.runs.tasks import budget_record
from troupeflow.state.errors import RunBusy, TroupeflowError, UsageError
from troupeflow.state.usage import Budget

_INTERRUPTED = "It was interrupted. Resume it to go on."


class _Running:
    """An execution in progress, as other threads and loops see it."""

    def __init__(self, execution: ExecutionContext) -> None:
        self.execution = execution
        self.loop = asyncio.get_running_loop()
        self.task: asyncio.Task[TroupeflowError | None] | None = None
        self.cancelled = False
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()

    def cancel(self) -> None:
        def on_its_loop() -> None:
            if self.task and not self.cancelled:
                self.task.cancel()
            self.cancelled = True

        self.loop.call_soon_threadsafe(on_its_loop)


# Keyed by place and id, so that any `Run` object of this process can cancel the run.
_running: dict[tuple[int, str], _Running] = {}
_claiming = threading.Lock()


class Runner:
    def __init__(self, setup: Setup, journal: Journal) -> None:
        self.setup, self.root, self.journal = setup, setup.flow, journal
        self._key = (id(journal.store or journal), journal.head.run_id)
        self._ready: list[str] | None = None
        self._records_then = -1

    async def drive(
        self,
        *,
        permits: int | None = None,
        answers: Mapping[str, object] | None = None,
        budget: Budget | None = None,
        meter: Meter | None = None,
        force: bool = False,
        unless: Callable[[], bool] | None = None,
    ) -> TroupeflowError | None:
        """One execution. Gives the error if the run failed. `meter` is a batch's; `force` unseats another process.

        `unless` is asked once no other process can change the run.
        """
        owner = self.journal.head.workflow
        if self.root.name != owner and self.journal.ledger.status != "done":
            cause = f"run '{self._key[1]}' belongs to a workflow called '{owner}', not '{self.root.name}'"
            raise UsageError(cause, "Load it with that one, or fork it onto this one.")
        await self._read_turns()
        async with self._seat(force) as current:
            if unless and unless():
                return None
            await self._take_in(answers, budget)
            ledger, execution = self.journal.ledger, current.execution
            if ledger.status == "done":
                await self.journal.mend_head()
                return None
            execution.permits = permits if execution.permits is None else execution.permits
            meter = meter or (Meter(Budget(**ledger.budget), [ledger]) if ledger.budget else None)
            execution.meter = billing.with_outer_run(meter)
            self._ready = None
            outcomes.open_execution(execution)
            failure = await self._watch_over(current)
        billing.raise_outer_refusal(execution.meter)
        return failure

    async def amend(self, answers: Mapping[str, object] | None, budget: Budget | None, own: Budget) -> None:
        """Record answers or a budget, and leave the driving to another. `own` is what the run itself asks for."""
        async with self._seat():
            await self._take_in(answers, None)
            if budget is not None:
                self.journal.add(budget_record(budget) | {"own": budget_record(own)["limits"]})
                await self.journal.flush()

    async def cancel(self) -> None:
        if current := _running.get(self._key):
            current.cancel()
            await asyncio.wrap_future(current.ended)
            await self.journal.catch_up()
        if self.journal.ledger.status not in ("done", "failed", "cancelled"):
            async with self._seat() as current:
                if self.journal.ledger.status not in ("done", "failed", "cancelled"):
                    await outcomes.cancel_execution(current.execution)

    def pause(self) -> None:
        if current := _running.get(self._key):
            current.execution.permits = 0

    async def ready(self) -> list[str]:
        """Known from the last execution, or else found by one with no permits over a copy of the journal."""
        if self.journal.ledger.status == "done":
            return []
        if self._ready is not None and len(self.journal.ledger.records) == self._records_then:
            return list(self._ready)
        probe = self.setup.execution(self.journal.scratch_copy(), permits=0, probing=True)
        with contextlib.suppress(Paused, TroupeflowError):
            await execute(self.setup.root_step(probe))
        return probe.ready

    @contextlib.asynccontextmanager
    async def _seat(self, force: bool = False) -> AsyncIterator[_Running]:
        current = _Running(self.setup.execution(self.journal))
        with _claiming:
            if _running.setdefault(self._key, current) is not current:
                raise RunBusy(f"run '{self._key[1]}' is running already", "Wait for it to pause or end, or cancel it.")
        try:
            async with self.journal.lease(force):
                await self.journal.catch_up()
                yield current
        except Unwritable as failure:
            raise failure.error from failure.error.__cause__
        finally:
            del _running[self._key]
            current.ended.set_result(None)

    async def _read_turns(self) -> None:
        if self.journal.turns is None:
            self.journal.turns = await earlier_turns(self.journal)

    async def _take_in(self, answers: Mapping[str, object] | None, budget: Budget | None) -> None:
        limits = None if budget is None else budget_record(budget)
        if answers is not None:
            await record_answers(self.setup.execution(self.journal), answers)
        if limits:
            self.journal.add(limits)
        await self.journal.flush()

    async def _watch_over(self, current: _Running) -> TroupeflowError | None:
        execution = current.execution
        current.task = asyncio.create_task(self._execute(execution))
        if current.cancelled:
            current.task.cancel()
        try:
            return await current.task
        except (asyncio.CancelledError, Interrupted) as stop:
            this_task = asyncio.current_task()
            from_outside = isinstance(stop, Interrupted) or bool(this_task and this_task.cancelling())
            if self.journal.ledger.status != "running":
                await self.journal.flush()
            elif current.cancelled:
                await outcomes.cancel_execution(execution)
            else:
                await outcomes.end_execution(execution, "run_paused", reason="interrupted", text=_INTERRUPTED)
            if isinstance(stop, Interrupted):
                raise KeyboardInterrupt from None
            if from_outside:
                raise
            return None

    async def _execute(self, execution: ExecutionContext) -> TroupeflowError | None:
        outcome: Result | Paused | TroupeflowError
        try:
            outcome = await execute(self.setup.root_step(execution))
        except (Paused, TroupeflowError) as stop:
            outcome = stop
        await outcomes.close_execution(execution, outcome)
        if isinstance(outcome, Paused):
            self._records_then = len(self.journal.ledger.records)
            is_whole = execution.permits == 0 and execution.ready_is_whole and "budget" not in execution.pauses
            self._ready = execution.ready if is_whole else None
        return outcome if isinstance(outcome, TroupeflowError) else None
