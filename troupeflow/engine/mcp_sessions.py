"""An MCP session works only while the event loop that opened it runs, and a blocking `run()` holds that loop up."""

import asyncio
import contextlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from troupeflow.journal.background import blocked_loop
from troupeflow.state.errors import Unworkable

_CLIENTS, _ADAPTERS = ("mcp.client.", "fastmcp.client."), ("langchain_mcp_adapters.", "langchain.mcp")
_SECONDS_BETWEEN_LOOKS = 0.2


@contextlib.contextmanager
def refusing_blocked_session(fn: Any) -> Iterator[None]:
    """Around a call of the user's code, which fails once it waits for such a session."""
    loop = blocked_loop.get(None)
    if loop is None or "mcp" not in sys.modules or not (blocked := {id(it) for it in _clients_on(loop)}):
        yield
        return
    cause = "an MCP session is open on the event loop that this blocking call holds up, so a call to it cannot end"
    refusal = Unworkable(
        cause, "Use `await flow.arun(…)`, or the async twin of the method that you called.", fatal=True
    )
    # The session may still send a request that has reached it, so an adapter's tool does not even start.
    if not blocked.isdisjoint(map(id, _held_by_adapter(fn))):
        raise refusal
    watcher = asyncio.create_task(_cancel_if_waiting(task := asyncio.current_task(), blocked))
    try:
        yield
    except asyncio.CancelledError:
        if watcher.done() and task and not task.uncancel():
            raise refusal from None
        raise
    finally:
        watcher.cancel()


async def _cancel_if_waiting(task: Any, blocked: set[int]) -> None:
    while blocked.isdisjoint(map(id, _clients_on(asyncio.get_running_loop()))):
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
    task.cancel()


def _clients_on(loop: asyncio.AbstractEventLoop) -> Iterator[object]:
    """Those with a method that waits there. No client says which loop it is on, but an open one always has one."""
    for task in asyncio.all_tasks(loop):
        waiting: Any = task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            owner, waiting = frame.f_locals.get("self"), waiting.cr_await
            if any(kind.__module__.startswith(_CLIENTS) for kind in type(owner).__mro__):
                yield owner


def _held_by_adapter(fn: Any) -> Iterator[object]:
    """If `fn` is a method of a tool that LangChain has made from a server's."""
    made: Any = getattr(getattr(fn, "__self__", None), "coroutine", None)
    if inspect.isfunction(made) and made.__module__.startswith(_ADAPTERS):
        for it in inspect.getclosurevars(made).nonlocals.values():
            yield from it.clients.values() if type(it).__name__ == "ClientGroup" else [it]
