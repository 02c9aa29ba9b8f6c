"""What a server does with runs, apart from HTTP."""

import asyncio
import contextlib
import dataclasses
import logging
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any

from troupeflow.runs.jobs import Job, was_cut_short
from troupeflow.runs.run import Run, runner_of
from troupeflow.serving.conversation import Conversations
from troupeflow.serving.executors.executor import Executor
from troupeflow.serving.run_cache import QUEUED, RunCache, queued_already
from troupeflow.state.errors import RunBusy, TroupeflowError
from troupeflow.state.usage import Budget

_STARTS_AT_ONCE = 2


class QueueFull(TroupeflowError):
    pass


class Service:
    def __init__(self, cache: RunCache, executor: Executor, budget: Budget | None) -> None:
        self.cache, self._executor, self.budget = cache, executor, budget or Budget()
        self.conversations = Conversations(cache.store)
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._being_admitted = 0
        # A burst of starts would otherwise fill the loop and the store's thread, ahead of the events of running runs.
        self._starting = asyncio.Semaphore(_STARTS_AT_ONCE)

    async def begin(self, task: Any, run_id: str | None, budget: Budget | None, start: bool, thread: str | None) -> Run:
        async with self._admission() if start else contextlib.nullcontext():
            run = await self.cache.create(task, run_id, budget, thread)
            await self._amend(run)
            if start:
                await self._start(run)
        return run

    async def follow_up(self, run: Run, task: Any) -> Run:
        async with self._admission():
            turn = await self.cache.follow_up(run, task)
            await self._amend(turn)
            await self._start(turn)
        return turn

    async def go_on(
        self, run: Run, answers: Mapping[str, object] | None, budget: Budget | None, permits: int | None = None
    ) -> None:
        self.cache.refuse_foreign(run)
        async with self._lock(run):
            await self._executor.settle(run)
            if run.status == "running":
                raise RunBusy(f"run '{run.id}' is running already", "Wait for it to pause or end, or cancel it.")
            if await self.cache.is_queued(run):
                raise queued_already(run)
            async with self._admission():
                await self._amend(run, answers, budget)
                if run.status != "done":
                    await self._executor.take(run, Job.of(run, permits))

    async def wait_for_rest(self, run: Run) -> None:
        """Until the run is neither running nor queued."""
        news = asyncio.Event()
        stop_watching = run.watch(lambda _: news.set(), tokens=False)
        try:
            with self.cache.following(run):
                while await self.cache.is_queued(run) or (await self.cache.get(run.id)).status == "running":
                    with contextlib.suppress(TimeoutError):  # Leaving the queue and a driver's death are no events.
                        await asyncio.wait_for(news.wait(), 1)
                    news.clear()
            await self._executor.settle(run)
        finally:
            stop_watching()

    async def pause(self, run: Run) -> None:
        async with self._lock(run):
            await self._executor.pause(run)
            self.cache.activity(run).is_pausing = run.status == "running"

    async def cancel(self, run: Run) -> None:
        async with self._lock(run):
            await self._executor.cancel(run)
            if await self.cache.is_queued(run):  # It had failed or been cancelled before, so nothing was recorded.
                await self.cache.mark(run, None)

    async def recover(self) -> None:
        """Go on with the runs that were running or queued when a server stopped, unless a living process has them."""
        kinds = [{"status": "running"}, *({"reason": reason} for reason in ("interrupted", *QUEUED))]
        heads = {head.run_id: head for kind in kinds for head in await self.cache.heads(None, None, **kind)}
        for head in sorted(heads.values(), key=lambda head: head.cursor):
            if head.reason == "step" or not self.cache.can_drive(head) or await self.cache.status_of(head) == "running":
                continue
            try:
                run = await self.cache.get(head.run_id)
                if run.status != "done" and (head.reason in QUEUED or was_cut_short(run)):
                    await self._amend(run)
                    await self._executor.take(run, Job.of(run, 1 if head.reason == "queued_step" else None), again=True)
                else:  # It stopped between its last record and its head.
                    await self.cache.mark(run, None)
            except TroupeflowError as error:
                logging.getLogger("troupeflow").warning("Run %r cannot be resumed: %s", head.run_id, error)

    async def close(self) -> None:
        await self._executor.close()

    async def _start(self, run: Run) -> None:
        async with self._lock(run):
            try:
                await self._executor.take(run, Job.of(run))
            except TroupeflowError:
                # Its client gets no id and will ask again, so it must not hold its id or block its thread.
                with contextlib.suppress(TroupeflowError):
                    await self.cache.discard(run)
                raise

    async def _amend(self, run: Run, answers: Mapping[str, object] | None = None, asked: Budget | None = None) -> None:
        """A run follows the server's present limits, and its own where they are lower."""
        own = asked or run.own_budget
        budget = self._capped(own)
        is_new = (budget, own) != (run.budget, run.own_budget)
        if answers or is_new:
            await runner_of(run).amend(answers, budget if is_new else None, own)

    def _capped(self, asked: Budget) -> Budget:
        ours, theirs = dataclasses.asdict(self.budget), dataclasses.asdict(asked)
        given = {name: [limit for limit in (ours[name], theirs[name]) if limit is not None] for name in ours}
        return Budget(**{name: min(limits) for name, limits in given.items() if limits})

    def _lock(self, run: Run) -> asyncio.Lock:
        return self._locks.setdefault(run.id, asyncio.Lock())

    @contextlib.asynccontextmanager
    async def _admission(self) -> AsyncIterator[None]:
        """Asked for before anything is stored, so that a refused request leaves nothing behind."""
        if await self._executor.room() <= self._being_admitted:
            raise QueueFull("the queue of runs is full", "Try again when some have ended.", passing=True)
        self._being_admitted += 1
        try:
            async with self._starting:
                yield
        finally:
            self._being_admitted -= 1
