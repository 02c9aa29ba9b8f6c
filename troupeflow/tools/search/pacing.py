"""Spaces out the requests to an engine, once it has said that they come too fast."""

import asyncio
import threading
import time
from collections.abc import Hashable
from functools import lru_cache

# For this long after the last complaint.
_MEMORY = 60.0


class Pace:
    """Threads and event loops can share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._gap = self._next = self._until = 0.0

    def slow_to(self, gap: float) -> None:
        with self._lock:
            now = time.monotonic()
            self._gap = max(gap, self._gap if now < self._until else 0)
            self._next, self._until = max(self._next, now + gap), now + _MEMORY

    async def turn(self) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next)
            if now < self._until or start > now:
                self._next = start + self._gap
        await asyncio.sleep(start - now)


@lru_cache(maxsize=64)
def pace_of(engine: Hashable) -> Pace:
    """Tools that have the same engine, address and key share its limit."""
    return Pace()
