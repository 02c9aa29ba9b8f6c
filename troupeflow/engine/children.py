"""What a pattern calls to run its members, or to call them off."""

from collections.abc import Callable, Iterator, MappingView
from itertools import islice
from typing import Any

from troupeflow.engine import memo, reads, undo, user_code
from troupeflow.engine.execution import Paused
from troupeflow.engine.step import Result, Step, storable
from troupeflow.engine.wrapper import execute
from troupeflow.state import paths
from troupeflow.state.errors import TroupeflowError
from troupeflow.state.values import argument_for, fingerprint

MOST_LISTED = 1_000_000


async def run_child(
    parent: Step,
    key: str,
    given: Result | None = None,
    *,
    name: str | None = None,
    turn: int = 1,
    task: str | None = None,
    feedback: str = "",
    lessons: str = "",
    sees: Callable[[str], bool] | None = None,
    final: bool = False,
    grounded: bool = False,
    alone: bool = False,
) -> Result:
    """Run the parent's member `key` on `given` (by default the parent's input), as the step `name#turn`.

    `sees` says which sibling steps are upstream of it; by default, those started before it. `final` says that its
    value will be the parent's. `feedback` tells it why an earlier result was turned down,
    and a final step is told that of its parent. A step that is `alone` knows its input as the run's task.
    """
    name, progress = paths.numbered(name or key, turn), parent.progress
    feedback = feedback or (parent.feedback if final else "")
    told: dict[str, Any] = {"task": task, "feedback": feedback, "lessons": lessons, "grounded": grounded}
    place: dict[str, Any] = {"key": key, "name": name, "sees": sees, "final": final, "alone": alone}
    step = Step(parent.execution, parent.member.child(key), given or parent.given, parent, **place | told)
    if progress.afresh and name not in progress.visited:
        memo.forget(step)
    progress.visited.setdefault(name, len(progress.visited))
    try:
        return await execute(step)
    except Paused as pause:
        progress.paused[name] = pause
        raise
    except TroupeflowError as error:
        reads.hand_on(step, (step.trace.failure or {}).get("seen", {}))
        progress.failure = error if step.is_node else progress.failure
        raise


async def call_off(parent: Step, name: str) -> None:
    """The parent's step `name` is no longer needed. Its effects are undone, and its updates do not count."""
    path = paths.join(parent.path, name)
    undo.cancel_open(parent.execution, [path, *parent.journal.ledger.below(path)])
    await undo.undo_cut_short(parent.execution, path)
    await undo.compensate(parent.execution, [path, *parent.journal.ledger.below(path)])
    parent.progress.paused.pop(name, None)
    parent.progress.writers.pop(name, None)


async def call_once(step: Step, fn: Callable[[Any], Any]) -> Result:
    """A user's `fn` of the step's input, recorded for a replay. An iterator or a column becomes a list."""

    async def choose() -> Any:
        value = await user_code.call(fn, argument_for(fn, step.given.data))
        is_lazy = isinstance(value, Iterator | MappingView) or getattr(value, "ndim", None) == 1
        return storable(await user_code.call(lambda: list(islice(value, MOST_LISTED))) if is_lazy else value)

    data = await memo.once(step, f"call {step.key} {fingerprint(step.given.data)}", choose)
    return Result(data, step.given.reads, step.given.source_ids)


def sees_no_sibling(sibling: str) -> bool:
    return False
