"""An MCP session works only while the event loop that opened it runs, and a blocking `run()` holds that loop up."""

import asyncio
import contextlib
import inspect
import logging
import sys
from collections.abc import Iterator
from typing import Any

from troupeflow.journal.background import blocked_loop
from troupeflow.state.errors import Unworkable

_CLIENTS = ("mcp.client.", "fastmcp.client.")
_REMEDY = "Use `await flow.arun(…)`, or the async twin of the method that you called."
_SECONDS_BEFORE_WARNING = 5


@contextlib.contextmanager
def refusing_blocked_session(fn: Any) -> Iterator[None]:
    """Around a call of the user's code. It may also reach a session in ways that do not show, as a graph does."""
    loop = blocked_loop.get(None)
    if loop is None or "mcp" not in sys.modules or not (blocked := {id(it) for it in _clients_on(loop)}):
        yield
        return
    cause = "an MCP session is open on the event loop that this blocking call holds up"
    if any(id(it) in blocked for it in _named_by(fn)):
        raise Unworkable(f"{cause}, so a call to it would wait forever", _REMEDY, fatal=True)
    told = f"A step is still waiting, and {cause}. If the step uses that session, it will wait forever. {_REMEDY}"
    timer = asyncio.get_running_loop().call_later(
        _SECONDS_BEFORE_WARNING, logging.getLogger("troupeflow").warning, told
    )
    try:
        yield
    finally:
        timer.cancel()


def _clients_on(loop: asyncio.AbstractEventLoop) -> Iterator[object]:
    """No client says which loop it is on, but an open one has a method waiting there."""
    for task in asyncio.all_tasks(loop):
        waiting: Any = task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            owner, waiting = frame.f_locals.get("self"), waiting.cr_await
            if any(kind.__module__.startswith(_CLIENTS) for kind in type(owner).__mro__):
                yield owner


def _named_by(fn: Any) -> Iterator[object]:
    """What a function, or the coroutine of the LangChain tool whose method it is, takes from around it."""
    fn = inspect.unwrap(getattr(getattr(fn, "__self__", None), "coroutine", None) or fn)
    with contextlib.suppress(TypeError, ValueError):
        around = inspect.getclosurevars(fn)
        for it in (*around.nonlocals.values(), *around.globals.values()):
            yield from it.clients.values() if type(it).__name__ == "ClientGroup" else [it]
