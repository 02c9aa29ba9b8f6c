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
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from troupeflow.engine.definitions import fingerprint_of
from troupeflow.engine.execution import GraphPaused
from troupeflow.engine.step import Step
from troupeflow.engine.task_futures import TaskInterrupt, for_its_caller
from troupeflow.journal.background import running_loop
from troupeflow.journal.journal import Unwritable
from troupeflow.state.scoped import scoped
from troupeflow.state.values import fingerprint

Start = Callable[..., Any]
Configurable = dict[str, Any]
Storing = list[Future[None]]
"""What a task that has finished must wait for."""

_LONGEST_WAIT = 2  # Seconds. Another step, or the checkpointer, may be waiting for this task's thread.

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

    def __init__(self, step: Step, slot: str, as_node: Callable[..., Configurable], askers: dict[str, str]) -> None:
        self._step, self._slot, self._as_node = step, slot, as_node
        self._loop, self._context = asyncio.get_running_loop(), copy_context()
        self.askers = dict(askers)
        """By place, the fingerprint of the arguments with which a task has asked."""
        self._arguments: dict[str, str] = {}
        """The same of each task that has started since."""
        self.writers: set[str] = set()
        self.started: list[str] = []
        self.stopped: dict[str, Sequence[Interrupt[Any]]] = {}
        self.are_stored = False
        """The node has checkpoints, and its tasks' results go into them."""
        self.has_own_node = False
        """The call is all that such a node does, so LangGraph finds those results again."""
        self.ask_by_themselves = False
        """An earlier release left one waiting, and LangGraph itself now brings it the answer."""
        self._is_over = self._may_deadlock = False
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
        for place in sorted(self.writers):
            self._record_writer(place)
        for place, asked in self.askers.copy().items():
            # Arguments that are only new, such as a time, show nothing.
            if self._arguments.get(place, asked) != asked and asked in self._arguments.values():
                self._warn(place, "may get another's answer, since the tasks start in another order. Sort them.")

    def _warn(self, place: str, text: str) -> None:
        name = place.rpartition("|")[2].rpartition(":")[0]
        warnings.warn(f"the task '{name}' in step '{self._step.path}' {text}", stacklevel=1)

    def _start(self, start: Start, around: str, positions: Iterator[int], task: Any, given: Any, **how: Any) -> Any:
        name, position = getattr(task, "__name__", "task"), next(positions)
        self.started.append(place := f"{around}|{name}:{position}")
        mark = functools.partial(_fingerprint_of_arguments, task, *given)
        if self.askers:
            self._arguments[place] = mark()
        if self._step.decided(f"{self._slot}{place} writes"):
            self.writers.add(place)
        self._may_deadlock |= running_loop() is self._loop and not _is_async(task)
        running = contextlib.nullcontext if self.ask_by_themselves else functools.partial(self._running, place, mark)
        own = run_within(task, running)
        # LangGraph counts positions in the whole node, and a resume skips the node's recorded calls. So each task needs
        # a name of its own, or it would be given another's result. One that writes gets a new name, to run again.
        if self.are_stored and not self.is_kept_by_langgraph(place):
            which = [self._step.path, self._step.trace.attempt, self._slot + around, position]
            own.__name__ = f"{name}#{fingerprint(which + [self._step.execution.id] * (place in self.writers))[:8]}"
        self.futures.append(future := for_its_caller(start(own, given, **how)))
        return future

    @contextlib.contextmanager
    def _running(self, place: str, mark: Callable[[], str]) -> Iterator[Storing]:
        storing: Storing = []
        try:
            with changed_config(self._as_node(get_config()["configurable"], place)), scoped(current, (self, place)):
                yield storing
        except TaskInterrupt:
            raise GraphPaused from None
        except GraphInterrupt as stop:  # LangGraph would show it beside the step's own question.
            self.stopped[place] = stop.args[0]
            self.askers.setdefault(place, mark())
            if self._is_over:
                self._warn(place, "calls interrupt() after the step has ended, so nobody is asked. Wait for the task.")
            raise GraphPaused from None
        if self.are_stored and place in self.writers and not self._is_over:
            stored = self._context.copy().run(asyncio.run_coroutine_threadsafe, self._store_writer(place), self._loop)
            stored.add_done_callback(self._note_if_given_up)
            storing += [] if self._may_deadlock else [stored]

    def _note_if_given_up(self, stored: Future[None]) -> None:
        self._may_deadlock |= stored.cancelled()

    async def _store_writer(self, place: str) -> None:
        """Before LangGraph stores its result, or a resume after a kill would skip the task, and lose what it wrote."""
        self._record_writer(place)
        with contextlib.suppress(Unwritable):  # The node's own flush raises it again.
            await self._step.journal.flush()

    def _record_writer(self, place: str) -> None:
        if self.are_stored and not self._step.decided(about := f"{self._slot}{place} writes"):
            self._step.decide(about, True)


def run_within(task: Any, around: Callable[[], contextlib.AbstractContextManager[Storing | None]]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        with around() as storing:
            result = task(*args, **kwargs)
        for late in wait(storing or (), _LONGEST_WAIT).not_done:
            late.cancel()
        return result

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with around() as storing:
            result = await task(*args, **kwargs)
        await asyncio.gather(*map(asyncio.wrap_future, storing or ()))
        return result

    return functools.wraps(task)(acall if _is_async(task) else call)


def _fingerprint_of_arguments(task: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
    """By name, since a fingerprint leaves out a password only if it has the name of one."""
    named = None
    with contextlib.suppress(TypeError, ValueError):
        named = inspect.signature(task).bind(*args, **kwargs).arguments
    return fingerprint_of(named)


def _is_async(task: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (task, type(task).__call__)))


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
