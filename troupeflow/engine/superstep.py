"""What the nodes that run side by side share while they run."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

# Nothing tells how many nodes a superstep has, and on a busy host a node's thread may start this many seconds late.
_LATEST_START = 0.5


class Superstep:
    def __init__(self, number: int = 0) -> None:
        self.number = number
        self.variables: dict[str, Any] = {}
        """The objects of `Step.local`, by class name."""
        self.stored: dict[str, Any] | None = None
        """Those objects as plain data, as the state will hold them."""
        self.shared: dict[type, Any] = {}
        self.writers: list[str] = []
        self.ended = 0
        self._working = 0
        self._all_started_by = 0.0
        self._arrived: list[tuple[int, asyncio.Future[None]]] = []

    @cached_property
    def _idle(self) -> asyncio.Event:
        return asyncio.Event()

    @contextlib.asynccontextmanager
    async def working(self, rank: int | None, patience: float) -> AsyncIterator[None]:
        """LangGraph starts nodes by name. With a `rank` they start in its order, once no more arrive in `patience`."""
        self._working += 1
        self._idle.clear()
        try:
            if rank is not None:
                if patience and not self._all_started_by:
                    self._all_started_by = time.monotonic() + _LATEST_START
                self._arrived.append((rank, turn := asyncio.get_running_loop().create_future()))
                if len(self._arrived) == 1:
                    self._let_in(0, patience)
                await turn
            yield
        finally:
            self._stop_working()

    async def others_stopped(self, *, late_ones_too: bool = False) -> None:
        """Wait until every other node has ended, or waits like this one."""
        self._stop_working()
        try:
            if late_ones_too and (seconds := self._all_started_by - time.monotonic()) > 0:
                await asyncio.sleep(seconds)
            await self._idle.wait()
        finally:
            self._working += 1

    def _stop_working(self) -> None:
        self._working -= 1
        if not self._working:
            self._idle.set()

    def _let_in(self, seen: int, patience: float) -> None:
        if len(self._arrived) > seen:
            asyncio.get_running_loop().call_later(patience, self._let_in, len(self._arrived), patience)
            return
        arrived, self._arrived = self._arrived, []
        for _, turn in sorted(arrived, key=lambda each: each[0]):
            if not turn.done():
                turn.set_result(None)


class Places:
    """For `Step.shared`: lets only so many of a superstep's nodes work at once."""

    def __init__(self) -> None:
        self._free: asyncio.Semaphore | None = None

    def up_to(self, count: int | None) -> contextlib.AbstractAsyncContextManager[Any]:
        if count is None:
            return contextlib.nullcontext()
        self._free = self._free or asyncio.Semaphore(count)
        return self._free
