"""Calls a user's function, sync or async, without blocking other steps."""

import asyncio
import contextvars
import inspect
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from langgraph.errors import GraphInterrupt, ParentCommand

from troupeflow.engine.mcp_sessions import refusing_blocked_session
from troupeflow.engine.user_config import inherited_by_user_code
from troupeflow.state.errors import RunFailed, StepError, TroupeflowError
from troupeflow.state.secrets import redact
from troupeflow.state.text import shorten, well_formed

_LONGEST_CAUSE = 2000
_MOST_FRAMES = 30
_PACKAGE = Path(__file__).parents[1]

Outcome = Future[tuple[Any, BaseException | None]]
"""What a sync call returned, or what it raised."""


class Interrupted(Exception):
    """A user's function raised `KeyboardInterrupt`, which inside a task would stop the whole event loop."""


async def call(
    fn: Callable[..., Any],
    *args: Any,
    keywords: dict[str, Any] | None = None,
    on_abandon: Callable[[Outcome], None] | None = None,
) -> Any:
    """Call a user's function, sync or async. Its exceptions come out as `TroupeflowError`.

    `on_abandon` hears of a sync call that was cancelled but runs on.
    """
    kwargs = keywords or {}
    try:
        with inherited_by_user_code(), refusing_blocked_session(fn):
            if inspect.iscoroutinefunction(fn):
                return await fn(*args, **kwargs)
            result = await in_thread(lambda: fn(*args, **kwargs), on_abandon)
            return await result if inspect.isawaitable(result) else result
    except KeyboardInterrupt:
        raise Interrupted from None
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise StepError("it awaited something that was cancelled") from error
    except (Exception, SystemExit) as error:
        if isinstance(error, TroupeflowError) and not isinstance(error, RunFailed):
            error.step = None  # Whatever it named, it is this step's error now.
            raise
        raise step_error(error) from error


def step_error(error: BaseException) -> StepError:
    if isinstance(error, GraphInterrupt):  # Where it is allowed, `asking` turns this into a question.
        remedy = 'Call it in a function or a tool, or use approve="after".'
        failure = StepError("interrupt() cannot be called here", remedy, fatal=True)
    elif isinstance(error, ParentCommand):
        remedy = "Have it give its choice as its result, and follow it with a Router. For agents, use Handoff."
        failure = StepError(
            "a graph in it returned Command(graph=Command.PARENT), which cannot steer a workflow", remedy, fatal=True
        )
    else:  # Built whole first, so that a secret is masked before the cut can split it.
        failure = StepError(f"{type(error).__name__}: {error}" if str(error) else type(error).__name__)
        failure.cause = shorten(failure.cause, _LONGEST_CAUSE)
    failure.__cause__ = error
    return failure


def traceback_of(error: TroupeflowError) -> str:
    """Where the user's code raised what became `error`, without our own frames. Empty if it raised nothing."""
    if not isinstance(error, StepError):
        return ""
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)][-_MOST_FRAMES:]
    return redact(well_formed("".join(traceback.format_list(theirs)))) + error.cause if theirs else ""


async def in_thread(fn: Callable[[], Any], on_abandon: Callable[[Outcome], None] | None = None) -> Any:
    # A thread of its own: a pool would cap parallel steps, and an abandoned call would hold up the program's exit.
    outcome: Outcome = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result((fn(), None))
        except BaseException as error:
            outcome.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    try:
        return await result_of(outcome)
    except asyncio.CancelledError:
        if on_abandon:
            on_abandon(outcome)
        raise


async def result_of(outcome: Outcome) -> Any:
    value, error = await asyncio.wrap_future(outcome)
    if error:
        raise error
    return value
