"""Sync calls that run on after their step was stopped, since a thread cannot be cancelled."""

import asyncio
import logging
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.errors import GraphBubbleUp

from troupeflow.engine import tasks, user_code
from troupeflow.engine.step import Progress, Step
from troupeflow.journal.journal import Journal
from troupeflow.state.errors import StepError


@dataclass(eq=False)
class Abandoned:
    key: str
    progress: Progress
    """Where the call's `Context` still writes."""
    outcome: user_code.Outcome


# The journal keeps its calls alive, and a running call keeps itself. Another `Run` of this process then finds them.
_calls: "weakref.WeakValueDictionary[tuple[str, float, str, str], Abandoned]" = weakref.WeakValueDictionary()


async def call_in_step(
    step: Step, fn: Callable[..., Any], args: Sequence[Any] = (), keywords: dict[str, Any] | None = None, slot: str = ""
) -> Any:
    """`user_code.call`, unless the same call still runs from before a cancel. `slot` tells a step's calls apart."""

    def leave(outcome: user_code.Outcome) -> None:
        step.abandon(outcome)
        call = _calls[_place(step.journal, step.path, slot)] = Abandoned(step.key, progress, outcome)
        step.journal.in_flight.add(call)
        outcome.add_done_callback(lambda _: call)

    earlier, progress = take(step.journal, step.path, slot), step.progress
    if earlier is None or earlier.key != step.key:
        try:
            return await user_code.call(fn, *args, keywords=keywords, on_abandon=leave)
        except StepError as error:
            if isinstance(error.__cause__, GraphBubbleUp):
                await tasks.all_ended()  # They are paid for, or have questions too.
            raise
    if not earlier.outcome.done():
        logging.getLogger("troupeflow").warning("Step '%s' waits for its earlier call, which still runs.", step.path)
    progress = earlier.progress
    try:
        value = await user_code.call(user_code.result_of, earlier.outcome)
    except asyncio.CancelledError:
        leave(earlier.outcome)
        raise
    step.progress.updates[:] = progress.updates
    step.progress.notes.update(progress.notes)
    step.progress.seen.update(progress.seen)
    return value


def find(step: Step, slot: str) -> Abandoned | None:
    return _calls.get(_place(step.journal, step.path, slot))


def take(journal: Journal, path: str, slot: str = "") -> Abandoned | None:
    if call := _calls.pop(_place(journal, path, slot), None):
        journal.in_flight.discard(call)
    return call


def give_up(journal: Journal, path: str) -> None:
    """The step's calls are no longer wanted, so a later attempt makes its own."""
    for place in [place for place in _calls if place[:3] == _place(journal, path, "")[:3]]:
        take(journal, path, place[3])


def _place(journal: Journal, path: str, slot: str) -> tuple[str, float, str, str]:
    return journal.head.run_id, journal.head.created, path, slot
