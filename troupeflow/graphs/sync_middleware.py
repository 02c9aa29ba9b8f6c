"""Finds LangChain middleware that `ainvoke` cannot run.

To try `ainvoke` first would not do: a middleware that retries turns the error into the agent's answer.
"""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from langgraph.pregel import Pregel

from troupeflow.state.errors import Unworkable

_NO_SYNC = {"AgentMiddleware.wrap_model_call", "AgentMiddleware.wrap_tool_call"}
_NO_ASYNC = {"AgentMiddleware.awrap_model_call", "AgentMiddleware.awrap_tool_call"}


def needs_invoke(graph: Pregel[Any, Any, Any, Any]) -> bool:
    hooks = set(_hooks_in(graph))
    if hooks & _NO_SYNC and hooks & _NO_ASYNC:
        remedy = "Write all its `wrap_model_call` and `wrap_tool_call` functions with `def`, or all with `async def`."
        raise Unworkable("it has both sync and async middleware, which LangChain cannot run", remedy, fatal=True)
    return bool(hooks & _NO_ASYNC)


def _hooks_in(graph: Pregel[Any, Any, Any, Any]) -> Iterator[str]:
    """An agent has no list of its middleware. The functions of two of its nodes close over the hooks."""
    waiting: list[Any] = []
    for name, node in graph.nodes.items():
        if isinstance(node.bound, Pregel):
            yield from _hooks_in(node.bound)
        elif name in ("model", "tools"):
            waiting += filter(inspect.isfunction, vars(node.bound).values())
    seen = set()
    while waiting:
        if inspect.ismethod(held := waiting.pop()):
            yield getattr(held, "__qualname__", "")
        elif inspect.isfunction(held) and held not in seen:
            seen.add(held)
            for cell in held.__closure__ or ():
                with contextlib.suppress(ValueError):  # It is empty.
                    waiting.append(cell.cell_contents)
