"""LangGraph's `@task` inside a call of the user's code. One that has finished does not run again after a question."""

import asyncio
import contextlib
import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from troupeflow.engine import reads
from troupeflow.engine.execution import GraphPaused
from troupeflow.engine.scoped import scoped
from troupeflow.engine.step import Step, storable
from troupeflow.journal.serializers import TypedSerializer
from troupeflow.state.typed_state import holds_secret
from troupeflow.state.values import fingerprint, restore

Start = Callable[..., Any]
Configurable = dict[str, Any]

current: ContextVar[tuple["Tasks", str]] = ContextVar("troupeflow_tasks")
"""The running call's tasks, and the place of the one that runs here. That of the call itself is empty."""


def note_write() -> None:
    """The running code changes its step. If that is a task, only running it again brings the change back."""
    tasks, place = current.get((None, ""))
    while tasks and place:
        tasks.writers.add(place)
        place = place.rpartition("|")[0]


async def all_ended() -> None:
    tasks, _ = current.get((None, ""))
    while tasks and (running := [future for future in tasks.futures if not future.done()]):
        await asyncio.gather(*map(asyncio.wrap_future, running), return_exceptions=True)


class Tasks:
    """As in LangGraph, a task is known by its *place*: its name and position, after those of the tasks around it."""

    def __init__(self, step: Step, slot: str, saved: dict[str, Any], as_node: Callable[..., Configurable]) -> None:
        self._step, self._slot, self._as_node = step, slot, as_node
        self._results: dict[str, Any] = {}
        if "results" in saved and reads.is_unchanged(step, saved["seen"]):
            self._results |= saved["results"]
            step.progress.seen |= saved["seen"]
            step.progress.source_ids |= dict.fromkeys(saved["source_ids"])
        self.writers: set[str] = set(step.decided(f"{slot} writers") or ())
        self.unkept: list[str] = []
        self.stopped: dict[str, Sequence[Interrupt[Any]]] = {}
        self.has_own_node = False
        """The call is all that a checkpointed node does, so LangGraph keeps its tasks' results."""
        self._is_over = False
        self.futures: list[Any] = []

    def starter(self, start: Start, around: str) -> Start:
        return functools.partial(self._start, start, around, itertools.count(1))

    def to_save(self) -> dict[str, Any]:
        progress = self._step.progress
        made_from = {"seen": dict(progress.seen), "source_ids": list(progress.source_ids)}
        return {"results": dict(self._results), **made_from} if self._results else {}

    def close(self) -> None:
        self._is_over = True
        if self.writers and self._step.execution.compiled:
            self._step.decide(f"{self._slot} writers", sorted(self.writers))

    def _start(self, start: Start, around: str, positions: Iterator[int], task: Any, *given: Any, **how: Any) -> Any:
        name, position = getattr(task, "__name__", "task"), next(positions)
        place = f"{around}|{name}:{position}"
        own = run_within(task, functools.partial(self._running, place))
        # LangGraph counts positions in the whole node, and a resume skips the node's recorded calls. So each task needs
        # a name of its own, or it would be given another's result. One that writes gets a new name, to run again.
        if self._step.execution.compiled and (place in self.writers or not self.has_own_node):
            which = [self._step.path, self._step.trace.attempt, self._slot + around, position]
            own.__name__ = f"{name}#{fingerprint(which + [self._step.execution.id] * (place in self.writers))[:8]}"
        self.futures.append(future := start(own, *given, **how))
        return future

    @contextlib.contextmanager
    def _running(self, place: str) -> Iterator[list[Any]]:
        result = [restore(self._results[place])] if place in self._results else []
        try:
            with changed_config(self._as_node(get_config()["configurable"], place)), scoped(current, (self, place)):
                yield result
        except GraphInterrupt as stop:  # LangGraph would show it beside the step's own question.
            self.stopped[place] = stop.args[0]
            if self._is_over:
                cause = f"a task calls interrupt() after step '{self._step.path}' has ended, so nobody is asked"
                warnings.warn(f"{cause}. Have the step wait for its result.", stacklevel=1)
            raise GraphPaused from None
        self._keep(place, result[0])

    def _keep(self, place: str, value: Any) -> None:
        has_written = place in self.writers
        if place in self._results or (self.has_own_node and not has_written):
            return
        with contextlib.suppress(Exception):
            TypedSerializer().dumps_typed(value)  # It refuses an iterator, which `storable` would use up.
            if not (has_written or holds_secret(value)) and restore(data := storable(value)) == value:
                self._results[place] = data
                return
        self.unkept.append(place)


def run_within(task: Any, around: Callable[[], contextlib.AbstractContextManager[list[Any]]]) -> Any:
    """The task inside `around()`, which gives a list for its result. If that holds one already, it does not run."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with around() as result:
            result[:] = result or [task(*args, **kwargs)]
        return result[0]

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with around() as result:
            result[:] = result or [await task(*args, **kwargs)]
        return result[0]

    return functools.wraps(task)(acall if any(map(inspect.iscoroutinefunction, (task, type(task).__call__))) else call)


@contextlib.contextmanager
def changed_config(changes: Configurable) -> Iterator[None]:
    """A task's config is changed in place, since it may be an argument too."""
    node = get_config()["configurable"]
    before = dict(node)
    node |= changes
    try:
        yield
    finally:
        node |= before
