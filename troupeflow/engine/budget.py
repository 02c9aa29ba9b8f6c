"""Holds runs to a budget, across parallel branches, restarts and a whole batch."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from typing import Protocol

from troupeflow.journal.ledger import NOTHING, Ledger
from troupeflow.models.prices import cost_of
from troupeflow.state.usage import Budget, Usage


class BudgetSpent(Exception):
    pass


class Limits(Protocol):
    """A `Meter`; or for a run inside a step, that and the outer run's."""

    def count(self, model: str, usage: Usage) -> None: ...

    def check_time(self) -> None: ...

    def admit(self) -> contextlib.AbstractAsyncContextManager[None]: ...

    async def wait_for_room(self) -> None: ...

    def take(self) -> None: ...

    def release(self) -> None: ...


class Meter:
    """A run inside a sync function may be on another thread and loop than the run around it."""

    def __init__(self, budget: Budget, ledgers: Sequence[Ledger]) -> None:
        self.budget = budget
        self._started = time.monotonic() - _seconds_driven(ledgers)
        self._by_model: dict[str, Usage] = {}
        self._largest: dict[str, float] = {}
        self._in_flight = 0
        self._counted = 0
        """Of those, how many have come back and are about to be released."""
        self._waiting: list[Future[None]] = []
        self._lock = threading.Lock()
        for ledger in ledgers:
            for model, usage in ledger.usage_by_model.items():
                self.count(model, usage)

    def count(self, model: str, usage: Usage) -> None:
        if usage.cost is None and self.budget.cost is not None:  # The price may have been set since.
            usage = usage.model_copy(update={"cost": cost_of(model, usage)})
        with self._lock:
            self._counted = min(self._counted + 1, self._in_flight)
            self._by_model[model] = self._by_model.get(model, NOTHING) + usage
            for measure in ("tokens", "cost"):
                a_call = (getattr(usage, measure) or 0) / max(usage.calls, 1)
                self._largest[measure] = max(self._largest.get(measure, 0), a_call)

    def check_time(self) -> None:
        if self.budget.seconds is not None and time.monotonic() - self._started >= self.budget.seconds:
            raise _spent(f"{self.budget.seconds:g} seconds")

    @contextlib.asynccontextmanager
    async def admit(self) -> AsyncIterator[None]:
        """Let one model call through."""
        await self.wait_for_room()
        try:
            yield
        finally:
            self.release()

    async def wait_for_room(self) -> None:
        """Take a place for one call, once the calls in flight are unlikely to use up what is left."""
        while True:
            with self._lock:
                if self._has_room():
                    self._in_flight += 1
                    return
                self._waiting.append(landed := Future[None]())
            await asyncio.wrap_future(landed)

    def take(self) -> None:
        """The same for a call that cannot wait. Only a budget of calls can be kept exactly so."""
        with self._lock:
            self._has_room()
            limit = self.budget.calls
            made = sum(usage.calls for usage in self._by_model.values()) + self._in_flight - self._counted
            if limit is not None and made >= limit:
                raise _spent(f"{limit:g} calls")
            self._in_flight += 1

    def release(self) -> None:
        with self._lock:
            self._in_flight, self._counted = self._in_flight - 1, max(self._counted - 1, 0)
            waiting, self._waiting = self._waiting, []
        for landed in waiting:
            if landed.set_running_or_notify_cancel():
                landed.set_result(None)

    def _has_room(self) -> bool:
        """Beside the calls in flight. Raises `BudgetSpent` if there never will be."""
        self.check_time()
        total = sum(self._by_model.values(), NOTHING)
        room = True
        for measure in ("calls", "tokens", "cost"):
            limit, spent = getattr(self.budget, measure), getattr(total, measure)
            if limit is None:
                continue
            if spent is None:
                raise BudgetSpent(self._unknown(measure))
            if spent >= limit:
                raise _spent(f"${limit:g}" if measure == "cost" else f"{limit:g} {measure}")
            # Until one call has come back its size is unknown, so it goes alone.
            a_call = 1 if measure == "calls" else self._largest.get(measure, limit)
            room = room and spent + self._in_flight * a_call < limit
        return room

    def _unknown(self, measure: str) -> str:
        model = next(name for name, usage in self._by_model.items() if getattr(usage, measure) is None)
        if self._by_model[model].tokens is None:
            return f"'{model}' reports no usage, so the budget cannot be kept. Resume with one of calls or seconds."
        return f"The price of '{model}' is unknown, so the budget cannot be kept. Give it with set_price, and resume."


def _spent(amount: str) -> BudgetSpent:
    return BudgetSpent(f"The budget of {amount} is spent. Resume with a larger one.")


def _seconds_driven(ledgers: Sequence[Ledger]) -> float:
    """Time during which any of the runs was being driven."""
    total = reached = 0.0
    for start, end in sorted(span for ledger in ledgers for span in ledger.spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
