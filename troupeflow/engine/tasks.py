"""LangGraph's `@task` inside a call of the user's code. One that has finished does not run again after a question."""

import asyncio
import contextlib
import functools
import inspect
import itertools
import json
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from types import CellType
from typing import Any

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from troupeflow.engine import reads
from troupeflow.engine.definitions import fingerprint_of
from troupeflow.engine.execution import GraphPaused
from troupeflow.engine.passed import is_comparable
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
    """A task is known by its *place*: its name, arguments and count among its like, after those of the tasks around it.

    LangGraph goes by position, which mixes up tasks that start in another order after an answer.
    """

    def __init__(self, step: Step, slot: str, saved: dict[str, Any], as_node: Callable[..., Configurable]) -> None:
        self._step, self._slot, self._as_node = step, slot, as_node
        self._results: dict[str, Any] = {}
        self._earlier: dict[str, int] = {}
        """By place, the position of each task that was started before the last question."""
        if "started" in saved and reads.is_unchanged(step, saved["seen"]):
            self._results, self._earlier = dict(saved["results"]), saved["started"]
            step.progress.seen |= saved["seen"]
            step.progress.source_ids |= dict.fromkeys(saved["source_ids"])
        self.started: dict[str, int] = {}
        self._counts = defaultdict[str, Iterator[int]](itertools.count)
        self.writers: set[str] = set(step.decided(f"{slot} writers") or ())
        self.stopped: dict[str, Sequence[Interrupt[Any]]] = {}
        self.has_own_node = False
        """The call is all that a checkpointed node does, so LangGraph keeps its tasks' results, by position."""
        self._unkept: list[str] = []
        self._is_over = False
        self.futures: list[Any] = []

    def starter(self, start: Start, around: str) -> Start:
        return functools.partial(self._start, start, around, itertools.count(1))

    def is_kept_by_langgraph(self, place: str) -> bool:
        return bool(place) and self.has_own_node and place not in self.writers

    def to_save(self) -> dict[str, Any]:
        started = self.started | self._earlier
        if not started or (self.has_own_node and not (self.stopped or self._earlier)):
            return {}
        progress, masking = self._step.progress, self._step.execution.masking
        results = {place: it for place, it in dict(self._results).items() if is_comparable(it, "", masking)}
        self._unkept += self._results.keys() - results.keys()
        made_from = {"seen": dict(progress.seen), "source_ids": list(progress.source_ids)}
        return {"started": started, "results": results, **made_from}

    def warn_of_unkept(self) -> None:
        if self._unkept:
            why = "it changes the state or its caller's data, or its result cannot be stored or may be secret"
            self._warn(self._unkept[0], f"may run again after the interrupt(), since {why}. Have it only return data.")

    def close(self) -> None:
        self._is_over = True
        if self.writers and self._step.execution.compiled:
            self._step.decide(f"{self._slot} writers", sorted(self.writers))
        missed = {place.rpartition(":")[0] for place in self._earlier.keys() - self.started.keys()}
        if other := [it for it in self.started.keys() - self._earlier.keys() if it.rpartition(":")[0] in missed]:
            cause = "has other arguments than before the interrupt(), so it may run or ask again"
            self._warn(other[0], f"{cause}. Make what varies in a task of its own.")

    def _warn(self, place: str, text: str) -> None:
        name = place.rpartition("|")[2].rpartition(":")[0]
        warnings.warn(f"the task '{name}' in step '{self._step.path}' {text}", stacklevel=1)

    def _start(self, start: Start, around: str, positions: Iterator[int], task: Any, given: Any, **how: Any) -> Any:
        name, position, arguments = getattr(task, "__name__", "task"), next(positions), [*given[0], *given[1].items()]
        texts = [*map(_text_of, arguments)]
        alike = f"{around}|{name}:{fingerprint([*map(self._step.execution.masking.text, texts)])}"
        self.started[place := f"{alike}-{next(self._counts[alike])}"] = position
        variables = _callers_variables(task)
        before = [*texts, *map(_text_of, variables())]

        def has_changed_them() -> bool:
            return before != [*map(_text_of, [*arguments, *variables()])]

        own = run_within(task, functools.partial(self._running, place, has_changed_them))
        # LangGraph counts positions in the whole node, and a resume skips the node's recorded calls. So each task needs
        # a name of its own, or it would be given another's result. One that writes or has moved gets a new name.
        if self._step.execution.compiled and not self.is_kept_by_langgraph(place):
            is_new = place in self.writers or self._earlier.get(place, position) != position
            which = [self._step.path, self._step.trace.attempt, self._slot + around, position]
            own.__name__ = f"{name}#{fingerprint(which + [self._step.execution.id] * is_new)[:8]}"
        self.futures.append(future := start(own, given, **how))
        return future

    @contextlib.contextmanager
    def _running(self, place: str, has_changed_its_inputs: Callable[[], bool]) -> Iterator[list[Any]]:
        result = [restore(self._results[place])] if place in self._results else []
        try:
            with changed_config(self._as_node(get_config()["configurable"], place)), scoped(current, (self, place)):
                yield result
        except GraphInterrupt as stop:  # LangGraph would show it beside the step's own question.
            self.stopped[place] = stop.args[0]
            if self._is_over:
                self._warn(place, "calls interrupt() after the step has ended, so nobody is asked. Wait for the task.")
            raise GraphPaused from None
        if place not in self._results and not self.is_kept_by_langgraph(place):
            self._keep(place, result[0], has_written=place in self.writers or has_changed_its_inputs())

    def _keep(self, place: str, value: Any, has_written: bool) -> None:
        with contextlib.suppress(Exception):
            TypedSerializer().dumps_typed(value)  # It refuses an iterator, which `storable` would use up.
            if not (has_written or holds_secret(value)) and restore(data := storable(value)) == value:
                self._results[place] = data
                return
        self._unkept.append(place)


def _callers_variables(task: Any) -> Callable[[], list[Any]]:
    """Reads those that it closes over, if the running code defined it. That code makes them anew after an answer."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    if inspect.isfunction(task) and any(task.__code__ in frame.f_code.co_consts for frame in frames):
        return lambda: [*_values_in(task.__closure__ or ())]
    return list


def _values_in(cells: Sequence[CellType]) -> Iterator[Any]:
    for cell in cells:
        with contextlib.suppress(ValueError):  # It has no value yet.
            yield cell.cell_contents


def _text_of(argument: Any) -> str:
    """Empty for what is no data, such as a client or a config, which is another at each call."""
    with contextlib.suppress(Exception):
        TypedSerializer().dumps_typed(argument)
        return json.dumps(argument, default=fingerprint_of)  # That leaves out the random ids of messages.
    return ""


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
