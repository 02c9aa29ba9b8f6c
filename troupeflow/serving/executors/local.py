"""Drives runs on the server's own event loop, a bounded number at a time."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, field
from itertools import count

from troupeflow.runs.jobs import Job, was_cut_short
from troupeflow.runs.run import Run
from troupeflow.serving.driving import drive_served
from troupeflow.serving.executors.executor import queue_mark
from troupeflow.serving.run_cache import RunCache
from troupeflow.state.errors import RunBusy, StoreError, TroupeflowError

_SECONDS_BETWEEN_TRIES = 0.5


@dataclass
class _Ticket:
    job: Job
    waits: bool
    task: asyncio.Task[None] = field(init=False)
    started: asyncio.Future[None] = field(default_factory=asyncio.Future)
    is_driving: bool = False
    is_held: bool = False
    """A person asked for a step or a pause, so a restart must not run it to the end."""


class LocalExecutor:
    def __init__(self, cache: RunCache, max_running: int, max_queued: int) -> None:
        self._cache, self._max_running, self._max_queued = cache, max_running, max_queued
        self._places = asyncio.Semaphore(max_running)
        self._next_in_line = asyncio.Lock()
        self._tickets: dict[Run, _Ticket] = {}

    async def room(self) -> int:
        return self._max_running + self._max_queued - len(self._tickets)

    async def settle(self, run: Run) -> None:
        if (ticket := self._tickets.get(run)) and ticket.started.done() and run.status != "running":
            await asyncio.wait([ticket.task])

    async def take(self, run: Run, job: Job, *, again: bool = False) -> None:
        waits = len(self._tickets) >= self._max_running
        if waits and not (again and await self._cache.is_queued(run)):
            await self._cache.mark(run, queue_mark(job))
        ticket = self._tickets[run] = _Ticket(job, waits)
        ticket.task = asyncio.create_task(self._work(run, ticket, may_be_stale=waits or again))
        ticket.task.add_done_callback(lambda _: self._tickets.pop(run))
        if not waits:
            await asyncio.wait([ticket.started, ticket.task], return_when=asyncio.FIRST_COMPLETED)
            if ticket.started.done():
                ticket.started.result()

    async def pause(self, run: Run) -> None:
        ticket = self._tickets.get(run)
        if ticket and ticket.is_driving:
            run.pause()
            await self._hold(run, ticket)
        elif run.status == "running":
            raise RunBusy(f"run '{run.id}' is running in another process", "Pause it there.")
        elif await self._leave_queue(run) or await self._cache.is_queued(run):
            await self._cache.mark(run, "step")

    async def cancel(self, run: Run) -> None:
        await self._leave_queue(run)
        await run.acancel()
        await self.settle(run)

    async def close(self) -> None:
        jobs = dict(self._tickets)
        for ticket in jobs.values():
            ticket.task.cancel()
        await asyncio.gather(*(ticket.task for ticket in jobs.values()), return_exceptions=True)
        for run, ticket in jobs.items():
            if ticket.is_held and was_cut_short(run):
                with contextlib.suppress(TroupeflowError):
                    await self._cache.mark(run, "step")

    async def _leave_queue(self, run: Run) -> bool:
        ticket = self._tickets.get(run)
        if ticket is None or ticket.is_driving:
            return False
        ticket.task.cancel()
        await asyncio.wait([ticket.task])
        return True

    async def _hold(self, run: Run, ticket: _Ticket) -> None:
        ticket.is_held = True
        await self._cache.mark(run, "step", while_driving=True)

    async def _work(self, run: Run, ticket: _Ticket, may_be_stale: bool) -> None:
        try:
            async with self._places:
                if ticket.waits:
                    await self._wait_for_the_store(run)
                if may_be_stale:
                    await run.arefresh()
                if not ticket.job.is_spent(run):
                    await self._drive(run, ticket)
        except TroupeflowError as error:
            if ticket.started.done() or may_be_stale:
                logging.getLogger("troupeflow").warning("Run %r stopped: %s", run.id, error)
            else:
                ticket.started.set_exception(error)

    async def _wait_for_the_store(self, run: Run) -> None:
        """Or an outage would empty the queue: each run would take its turn at once, and fail to record it."""
        async with self._next_in_line:
            for tries in count():
                try:
                    await self._cache.touch(run)
                    return
                except StoreError as error:
                    if not tries:
                        logging.getLogger("troupeflow").warning("Queued runs wait for the store: %s", error.cause)
                await asyncio.sleep(_SECONDS_BETWEEN_TRIES)

    async def _drive(self, run: Run, ticket: _Ticket) -> None:
        def note_start(_: object) -> None:
            stop_watching()
            ticket.started.set_result(None)

        async def hold_once_started() -> None:
            await asyncio.shield(ticket.started)
            await self._hold(run, ticket)

        stop_watching = run.watch(note_start, tokens=False)
        holding = None if ticket.job.permits is None else asyncio.create_task(hold_once_started())
        ticket.is_driving = True
        self._cache.driven_here.add(run)
        try:
            await drive_served(run, permits=ticket.job.permits)
        finally:
            self._cache.driven_here.discard(run)
            stop_watching()
            if holding:
                holding.cancel()
