"""Whoever drives a server's runs: its own event loop, or workers."""

from typing import Protocol

from troupeflow.runs.jobs import Job
from troupeflow.runs.run import Run
from troupeflow.serving.run_cache import Mark


class Executor(Protocol):
    async def room(self) -> int:
        """How many more runs it will take, to drive or to queue."""

    async def settle(self, run: Run) -> None:
        """Wait for a driver that has sent its last event to let go of the run."""

    async def take(self, run: Run, job: Job, *, again: bool = False) -> None:
        """Returns once the run has started or is safely queued. `again` says that an earlier server had accepted it."""

    async def pause(self, run: Run) -> None: ...

    async def cancel(self, run: Run) -> None: ...

    async def close(self) -> None: ...


def queue_mark(job: Job) -> Mark:
    return "queued" if job.permits is None else "queued_step"
