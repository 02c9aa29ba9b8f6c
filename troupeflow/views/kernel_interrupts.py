"""Tells the widget when a notebook's kernel is interrupted."""

import asyncio
import signal
import threading
import weakref
from typing import Any, Protocol

from IPython.core.getipython import get_ipython

from troupeflow.journal.background import running_loop

_SECONDS_BETWEEN_TRIES = 0.2


class Interruptible(Protocol):
    def interrupt(self) -> None: ...


_listeners: "weakref.WeakSet[Interruptible]" = weakref.WeakSet()


def tell_of_interrupts(listener: Interruptible) -> None:
    """Call it in a cell. From then on the listener hears when the kernel is interrupted, be it busy or idle."""
    shell, loop = get_ipython(), running_loop()
    if shell is None or loop is None or not hasattr(shell, "kernel"):
        return
    if threading.current_thread() is not threading.main_thread():
        return
    _listeners.add(listener)
    if _after_cell not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _after_cell)
        loop.call_soon(_listen_while_idle, loop)


def _listen_while_idle(loop: asyncio.AbstractEventLoop) -> None:
    # An idle kernel ignores the signal. After each cell it puts back the handler that it found before it.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(_tell))
    else:
        loop.call_later(_SECONDS_BETWEEN_TRIES, _listen_while_idle, loop)


def _after_cell(result: Any) -> None:
    if isinstance(getattr(result, "error_in_exec", None), KeyboardInterrupt | asyncio.CancelledError):
        _tell()


def _tell() -> None:
    for listener in list(_listeners):
        listener.interrupt()
