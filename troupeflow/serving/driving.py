"""Drives a run for a server or a worker, neither of which keeps a run in memory for long."""

from collections import deque
from typing import Any

from troupeflow.runs.run import Run, drive_run
from troupeflow.runs.stored_run import journal_of

# A resume takes the result of a sync call that outlived its cancel, but only while something still holds that call.
_left_running: deque[object] = deque(maxlen=1000)


async def drive_served(run: Run, **how: Any) -> None:
    try:
        await drive_run(run, **how)
    finally:
        _left_running.extend(journal_of(run).in_flight)
