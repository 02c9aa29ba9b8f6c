"""LangGraph's `@task` inside a call of the user's code.

The journal keeps a task's answers, and never its result: that may be secret, or not all that the task has made.
"""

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

from troupeflow.engine.execution import GraphPaused
from troupeflow.engine.scoped import scoped
from troupeflow.engine.step import Step
from troupeflow.state.values import fingerprint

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

    def __init__(self, step: Step, slot: str, as_node: Callable[..., Configurable]) -> None:
        self._step, self._slot, self._as_node = step, slot, as_node
        self.writers: set[str] = set(step.decided(f"{slot} writers") or ())
        self.started: list[str] = []
        self.stopped: dict[str, Sequence[Interrupt[Any]]] = {}
        self.has_own_node = False
        """The call is all that a checkpointed node does, so LangGraph keeps its tasks' results."""
        self._is_over = False
        self.futures: list[Any] = []

    def starter(self, start: Start, around: str) -> Start:
        return functools.partial(self._start, start, around, itertools.count(1))

    def is_kept_by_langgraph(self, place: str) -> bool:
        return bool(place) and self.has_own_node and place not in self.writers

    def warn_of_repeats(self) -> None:
        """A task that has asked starts again in LangGraph too."""
        unkept = (place for place in self.started if not self.is_kept_by_langgraph(place))
        if finished := [it for it in unkept if not any(f"{asker}|".startswith(f"{it}|") for asker in self.stopped)]:
            self._warn(finished[0], "may run again after the interrupt(). Make it a step or a tool of its own.")

    def close(self) -> None:
        self._is_over = True
        if self.writers and self._step.execution.compiled:
            self._step.decide(f"{self._slot} writers", sorted(self.writers))

    def _warn(self, place: str, text: str) -> None:
        name = place.rpartition("|")[2].rpartition(":")[0]
        warnings.warn(f"the task '{name}' in step '{self._step.path}' {text}", stacklevel=1)

    def _start(self, start: Start, around: str, positions: Iterator[int], task: Any, *given: Any, **how: Any) -> Any:
        name, position = getattr(task, "__name__", "task"), next(positions)
        self.started.append(place := f"{around}|{name}:{position}")
        own = run_within(task, functools.partial(self._running, place))
        # LangGraph counts positions in the whole node, and a resume skips the node's recorded calls. So each task needs
        # a name of its own, or it would be given another's result. One that writes gets a new name, to run again.
        if self._step.execution.compiled and not self.is_kept_by_langgraph(place):
            which = [self._step.path, self._step.trace.attempt, self._slot + around, position]
            own.__name__ = f"{name}#{fingerprint(which + [self._step.execution.id] * (place in self.writers))[:8]}"
        self.futures.append(future := start(own, *given, **how))
        return future

    @contextlib.contextmanager
    def _running(self, place: str) -> Iterator[None]:
        try:
            with changed_config(self._as_node(get_config()["configurable"], place)), scoped(current, (self, place)):
                yield
        except GraphInterrupt as stop:  # LangGraph would show it beside the step's own question.
            self.stopped[place] = stop.args[0]
            if self._is_over:
                self._warn(place, "calls interrupt() after the step has ended, so nobody is asked. Wait for the task.")
            raise GraphPaused from None


def run_within(task: Any, around: Callable[[], contextlib.AbstractContextManager[None]]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        with around():
            return task(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with around():
            return await task(*args, **kwargs)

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
