"""A process that takes runs from a Temporal task queue and drives them from their journals."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Callable
from datetime import timedelta
from itertools import count

# First, for its message about a missing extra.
from troupeflow.runs.temporal import WORKFLOW_TYPE, Workers, WorkersUnreachable  # isort: skip

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from troupeflow.graphs.workflow import Workflow
from troupeflow.journal.postgres import PostgresStore
from troupeflow.journal.store import Store
from troupeflow.runs.jobs import Job
from troupeflow.runs.run import Run
from troupeflow.serving.collector import calm_the_collector
from troupeflow.serving.driving import drive_served
from troupeflow.state.errors import RunBusy, StoreError, TroupeflowError

_ACTIVITY_TYPE = "troupeflow.drive"
_HANDED_OVER = "HandedOver"
# Temporal's answer to one is how a worker hears of a pause or a cancel, so they cannot be rare.
_HEARTBEAT = timedelta(seconds=3)
_SECONDS_BETWEEN_LOOKS = 1
# A frozen worker's open poll can swallow the first retry too, so two of these must fit into 20 seconds.
SILENCE = timedelta(seconds=7)
# Bounded, or a run that crashes its process would take down workers for ever.
_RETRIES = RetryPolicy(
    initial_interval=timedelta(seconds=0.5),
    backoff_coefficient=1,
    maximum_attempts=20,
    non_retryable_error_types=[_HANDED_OVER],
)
_LONGEST_WAIT_FOR_THE_STORE = 60
_LOOKS_AT_A_BUSY_RUN = 4


@workflow.defn(name=WORKFLOW_TYPE, sandboxed=False)
class _RunOnAWorker:
    @workflow.run
    async def run(self, job: Job) -> None:
        try:
            await workflow.execute_activity(
                _ACTIVITY_TYPE,
                job,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=SILENCE,
                retry_policy=_RETRIES,
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
        except ActivityError as error:
            if workflow.cancellation_reason() is not None:  # A person has asked for a pause meanwhile.
                raise asyncio.CancelledError from None
            if not (isinstance(error.cause, ApplicationError) and error.cause.type == _HANDED_OVER):
                raise
            workflow.continue_as_new(job)  # A worker that stops in good order is no failed try.


async def work(flow: Workflow, store: Store, address: str, max_running: int, announce: Callable[[str], None]) -> None:
    """Until a signal stops it. That interrupts its runs, and other workers go on with them."""
    workers, stop = await Workers.connect(address, store, flow.name), asyncio.Event()
    loop = asyncio.get_running_loop()
    for name in signal.SIGINT, signal.SIGTERM:
        signal.signal(name, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with _new_worker(flow, store, workers, max_running):
        calm_the_collector()
        announce(workers.queue)
        keeping = asyncio.create_task(_keep_seats(store))
        await stop.wait()
        keeping.cancel()


async def _keep_seats(store: Store) -> None:
    assert isinstance(store, PostgresStore)
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        with contextlib.suppress(StoreError):  # A run reports it when it has something to store.
            await store.call(store.keep_seats)


def _new_worker(flow: Workflow, store: Store, workers: Workers, max_running: int) -> Worker:
    @activity.defn(name=_ACTIVITY_TYPE)
    async def drive(job: Job) -> None:
        try:
            await _Attempt(job, workers).make(flow, store)
        except TroupeflowError as error:
            logging.getLogger("troupeflow").warning("Run %r: %s", job.run_id, error)
            wait = timedelta(seconds=min(2 ** (activity.info().attempt - 1), _LONGEST_WAIT_FOR_THE_STORE))
            may_pass = isinstance(error, StoreError | RunBusy | WorkersUnreachable)
            logged = ApplicationErrorCategory.BENIGN  # Or the SDK would log it again, with a traceback.
            raise ApplicationError(
                str(error), non_retryable=not may_pass, next_retry_delay=wait, category=logged
            ) from None

    return Worker(
        workers.client,
        task_queue=workers.queue,
        workflows=[_RunOnAWorker],
        activities=[drive],
        max_concurrent_activities=max_running,
        max_heartbeat_throttle_interval=_HEARTBEAT,
        # What Temporal sends to a dead or frozen worker must time out first, so it gets few ways to.
        max_cached_workflows=0,
        max_concurrent_activity_task_polls=1,
        max_concurrent_workflow_task_polls=2,
        disable_eager_activity_execution=True,
    )


class _Attempt:
    def __init__(self, job: Job, workers: Workers) -> None:
        self._job, self._workers = job, workers
        self._run: Run | None = None

    async def make(self, flow: Workflow, store: Store) -> None:
        driving = asyncio.create_task(self._drive(flow, store))
        is_told_to_stop = False
        stopping: asyncio.Task[None] | None = None
        try:
            while not driving.done():
                activity.heartbeat()  # The SDK sends one each `_HEARTBEAT`.
                try:
                    await asyncio.wait([driving], timeout=_SECONDS_BETWEEN_LOOKS)
                except asyncio.CancelledError:
                    is_told_to_stop = True
                # Asked again and again, since a pause may be followed by a cancel and Temporal speaks only once.
                if is_told_to_stop and not driving.done() and (stopping is None or stopping.done()):
                    stopping = asyncio.create_task(self._stop(driving))
        finally:
            if stopping:
                await stopping
        if driving.cancelled():
            # A first try unseats nobody, so the count stays while a frozen worker may still have the run.
            is_free = self._run is not None or activity.info().attempt == 1
            kind = _HANDED_OVER if activity.is_worker_shutdown() and is_free else None
            raise ApplicationError("the worker let go of the run", type=kind, category=ApplicationErrorCategory.BENIGN)
        driving.result()

    async def _drive(self, flow: Workflow, store: Store) -> None:
        run = await Run.load(flow, self._job.run_id, checkpointer=store)
        is_retry = activity.info().attempt > 1
        # A first try waits for the run's driver, which may be that of the job it replaced, and about to let go.
        for look in range(_LOOKS_AT_A_BUSY_RUN) if is_retry else count():
            if self._job.is_spent(run):
                return
            is_current = await self._is_current()
            if await self._workers.is_pausing(run.id):
                # As an error, the job ends as cancelled, which tells a later server not to queue the run again.
                raise ApplicationError(
                    "the run is paused", non_retryable=True, category=ApplicationErrorCategory.BENIGN
                )
            if not is_current:
                return
            # The lease of an attempt that timed out is a frozen worker's. Any other is a driver's in good health.
            force = look > 0 and is_retry
            with contextlib.suppress(RunBusy):
                self._run = run
                await drive_served(run, permits=self._job.permits, force=force, unless=lambda: self._job.is_spent(run))
                return
            self._run = None
            await asyncio.sleep(min(look, _LOOKS_AT_A_BUSY_RUN) * 0.5)
            await run.arefresh()
        # The frozen worker is this one, which has not yet let go.
        raise RunBusy(f"run '{run.id}' is still held by an earlier attempt")

    async def _is_current(self) -> bool:
        """A worker that thaws finds tasks which have long gone to others, and must not unseat those."""
        return await self._workers.is_awaited(activity.info().task_token)

    async def _stop(self, driving: asyncio.Task[None]) -> None:
        why = activity.cancellation_details()
        with contextlib.suppress(TroupeflowError):
            if self._run and not activity.is_worker_shutdown():
                if await self._workers.is_withdrawn(self._job.run_id) and not driving.done():
                    await self._run.acancel()
                    return
                if why and why.cancel_requested:
                    self._run.pause()
                    return
        if not driving.cancelling():
            driving.cancel()
