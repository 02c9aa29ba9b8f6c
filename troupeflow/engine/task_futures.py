"""LangGraph must get no `GraphInterrupt` from a task. But the code that waits for the task may look for that class."""

import asyncio
from concurrent.futures import Future
from typing import Any

from langgraph.errors import GraphInterrupt

from troupeflow.engine.execution import GraphPaused


class TaskInterrupt(GraphPaused, GraphInterrupt):
    """It holds no interrupts, since the step puts its tasks' questions itself."""


def for_its_caller(future: Any) -> Any:
    """A future of the same kind and outcome, but for `TaskInterrupt` in place of `GraphPaused`."""
    relay: Any = future.get_loop().create_future() if asyncio.isfuture(future) else Future()

    def pass_on(_: Any) -> None:
        if future.cancelled():
            relay.cancel()
        is_wanted = relay.set_running_or_notify_cancel() if isinstance(relay, Future) else not relay.cancelled()
        if is_wanted and (error := future.exception()) is not None:
            relay.set_exception(TaskInterrupt() if isinstance(error, GraphPaused) else error)
        elif is_wanted:
            relay.set_result(future.result())

    future.add_done_callback(pass_on)
    relay.add_done_callback(lambda _: future.cancel())
    return relay
