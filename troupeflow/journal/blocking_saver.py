"""Any checkpointer through its blocking methods, also one that has only the async ones."""

import asyncio
import contextlib
from collections.abc import Coroutine
from concurrent import futures
from contextvars import ContextVar
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from troupeflow.journal.background import submit

callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("callers_loop", default=None)
"""An async client belongs to the loop that its user runs, so that is where its methods are awaited."""


def ask(saver: BaseCheckpointSaver[Any], method: str, *args: Any, **kwargs: Any) -> Any:
    """`list` is read whole: savers hold their lock until their iterator is used up."""
    with contextlib.suppress(NotImplementedError):
        answer = getattr(saver, method)(*args, **kwargs)
        return list(answer) if method == "list" else answer

    async def twin() -> Any:
        answer = getattr(saver, "a" + method)(*args, **kwargs)
        return [item async for item in answer] if method == "list" else await answer

    loop = getattr(saver, "loop", None) or callers_loop.get()
    return _awaited(twin(), loop) if loop else submit(twin()).result()


def _awaited(coroutine: Coroutine[Any, Any, Any], loop: asyncio.AbstractEventLoop) -> Any:
    job = asyncio.run_coroutine_threadsafe(coroutine, loop)
    while not futures.wait([job], timeout=0.1).done and not job.done():
        if loop.is_closed():
            raise RuntimeError("its event loop has closed")
    return job.result()
