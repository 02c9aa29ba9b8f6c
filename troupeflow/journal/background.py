"""One long-lived event loop behind every blocking method, so that they work inside Jupyter too."""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, TypeVar

from troupeflow.state.errors import UsageError

T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process id: a forked child has no thread of its parent's.
_starting = threading.Lock()
blocked_loop: ContextVar[asyncio.AbstractEventLoop] = ContextVar("troupeflow_blocked_loop")
"""The event loop of whoever called the blocking method, if they have one."""
# An unbounded wait cannot be interrupted on Windows, nor by `_thread.interrupt_main`.
_WAKE_SECONDS = 0.1


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these two out of `run_forever`, after handing them to whoever awaits the task.
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(loop,), name="troupeflow", daemon=True).start()
        return _loops[os.getpid()]


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


def blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """The coroutine's result. Ctrl-C cancels it and waits for it to tidy up; a second one stops waiting."""
    loop = _loop()
    if (callers := running_loop()) is loop:
        coroutine.close()
        raise UsageError(
            "a blocking method was called from an async step or tool, where it would wait for itself",
            "Await its twin, such as `await flow.arun(…)`.",
        )
    ended = threading.Event()
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        if callers:
            blocked_loop.set(callers)
        tasks.append(loop.create_task(coroutine))
        tasks[0].add_done_callback(lambda _: ended.set())

    def stop() -> None:
        if tasks:
            tasks[0].cancel()
        else:
            ended.set()

    try:
        loop.call_soon_threadsafe(start)
        _wait(ended)
    except BaseException:
        loop.call_soon_threadsafe(stop)
        _wait(ended)
        raise
    return tasks[0].result()


def _wait(event: threading.Event) -> None:
    while not event.wait(_WAKE_SECONDS):
        pass


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    async def advance() -> list[T]:
        async for item in items:
            return [item]
        return []

    async def close() -> None:
        await items.aclose()

    try:
        while taken := blocking(advance()):
            yield taken[0]
    finally:
        # The collector may close this on the loop's own thread, or at exit once that thread is frozen.
        if running_loop() is _loop():
            submit(close())
        elif threading.main_thread().is_alive():
            blocking(close())
