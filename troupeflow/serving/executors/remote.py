"""Leaves the driving to Temporal's workers. Any server process can pause or cancel any run."""

import asyncio
import contextlib
import time
from typing import Self

from troupeflow.runs.jobs import Job
from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import journal_of
from troupeflow.runs.temporal import Workers
from troupeflow.serving.executors.executor import queue_mark
from troupeflow.serving.run_cache import RunCache
from troupeflow.state.errors import RunBusy, TroupeflowError

_SECONDS_TO_OBEY = 8
_SECONDS_BETWEEN_COUNTS = 1


class RemoteExecutor:
    def __init__(self, cache: RunCache, workers: Workers, max_queued: int) -> None:
        self._cache, self._workers, self._max_queued = cache, workers, max_queued
        self._backlog, self._counted = 0, float("-inf")

    @classmethod
    async def connect(cls, cache: RunCache, address: str, max_queued: int) -> Self:
        workers = await Workers.connect(address, cache.store, cache.flow.name)
        await workers.warn_if_absent()
        return cls(cache, workers, max_queued)

    async def room(self) -> int:
        if time.monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
            self._counted = time.monotonic()
            self._backlog = await self._workers.backlog()
        # Every run passes through the queue, so there is always one place in it.
        return max(self._max_queued, 1) - self._backlog

    async def settle(self, run: Run) -> None:
        """A lease on PostgreSQL is waited for, briefly, by whoever takes it."""

    async def take(self, run: Run, job: Job, *, again: bool = False) -> None:
        if again:
            if not await self._cache.is_queued(run) and await self._workers.was_stopped(run.id):
                await self._cache.mark(run, "step")  # Only Temporal knew of it, and Temporal forgets.
            else:
                await self._workers.hand(job)
            return
        await self._cache.mark(run, queue_mark(job))
        try:
            # The run is at rest, so a job that is still open is only about to close.
            await self._workers.hand(job, replace=True)
        except TroupeflowError:
            with contextlib.suppress(TroupeflowError):
                await self._cache.mark(run, None)
            raise
        self._backlog += 1

    async def pause(self, run: Run) -> None:
        await self._workers.pause(run.id)
        if await self._cache.is_queued(run):
            with contextlib.suppress(RunBusy):  # A worker has just started it, and will pause it.
                await self._cache.mark(run, "step")

    async def cancel(self, run: Run) -> None:
        if not await self._workers.withdraw(run.id):
            await run.acancel()
            return
        deadline = time.monotonic() + _SECONDS_TO_OBEY
        while time.monotonic() < deadline:
            await run.arefresh()
            if run.status != "running":
                with contextlib.suppress(RunBusy):
                    await run.acancel()
                    return
            await asyncio.sleep(0.1)
        async with journal_of(run).lease(force=True):  # Its worker is frozen.
            pass
        await run.acancel()

    async def close(self) -> None:
        """The runs go on without this server."""
