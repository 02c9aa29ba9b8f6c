"""One span for each step that does work and for each tool call, through LangChain's callbacks.

A pattern's span is that of its graph. Under `compile()` LangGraph also traces each node. Any other step makes its own.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

from langchain_core.callbacks import (
    AsyncCallbackManager,
    AsyncCallbackManagerForChainRun,
    BaseCallbackManager,
)
from langchain_core.runnables.config import set_config_context, var_child_runnable_config
from langgraph.errors import GraphInterrupt

from troupeflow.engine.budget import BudgetSpent
from troupeflow.engine.execution import GraphPaused, Paused
from troupeflow.engine.result import Result
from troupeflow.engine.step import Step
from troupeflow.state.text import dumps
from troupeflow.state.values import plain

T = TypeVar("T")

Work = Callable[[], Coroutine[Any, Any, T]]


class StepSpan:
    """It opens with the step's first attempt, so a step that the journal gives has none."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._callbacks: BaseCallbackManager | None = None
        self._span: AsyncCallbackManagerForChainRun | None = None
        self.result: Result | None = None

    async def around(self, work: Work[T]) -> T:
        self._callbacks = self._callbacks or await self._open()
        return await (_with_callbacks(self._callbacks, work) if self._callbacks else work())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._span and error:
            await self._span.on_chain_error(_as_told(error))
        elif self._span and self.result:
            await self._span.on_chain_end({"output": plain(self.result.data)})

    async def _open(self) -> BaseCallbackManager | None:
        step = self._step
        if _is_traced_by_langgraph(step) or not (callbacks := _inherited()):
            return None
        self._span = await callbacks.on_chain_start(None, {"input": plain(step.given.data)}, name=step.name)
        return self._span.get_child()


async def traced_tool(name: str, arguments: dict[str, Any], call_id: str, work: Work[T]) -> T:
    if not (callbacks := _inherited()):
        return await work()
    about: dict[str, Any] = {"name": name, "inputs": arguments, "tool_call_id": call_id}
    span = await callbacks.on_tool_start({"name": name}, dumps(arguments), **about)
    try:
        value = await _with_callbacks(span.get_child(), work)
    except BaseException as error:
        await span.on_tool_error(_as_told(error))
        raise
    await span.on_tool_end(value)
    return value


async def trace_failure(step: Step, error: Exception) -> None:
    """A node that goes on after its member failed ends well itself, so the error gets a span inside it."""
    if step.execution.compiled and (callbacks := _inherited()):
        await (await callbacks.on_chain_start(None, {}, name="@failure")).on_chain_error(error)


def _is_traced_by_langgraph(step: Step) -> bool:
    member, execution = step.member, step.execution
    has_graph = step.parent is None or member is execution.root or not (member.leaf or member.kind == "builtin")
    return has_graph or execution.probing or (execution.compiled and step.is_node)


def _inherited() -> AsyncCallbackManager | None:
    inherited = (var_child_runnable_config.get() or {}).get("callbacks")
    return AsyncCallbackManager.configure(inherited) if getattr(inherited, "inheritable_handlers", inherited) else None


async def _with_callbacks(callbacks: BaseCallbackManager, work: Work[T]) -> T:
    with set_config_context({**(var_child_runnable_config.get() or {}), "callbacks": callbacks}) as context:
        return await asyncio.create_task(work(), context=context)


def _as_told(error: BaseException) -> BaseException:
    """Tracers know that LangGraph's interrupt is no failure."""
    is_pause = isinstance(error, Paused | BudgetSpent) or isinstance(error.__cause__, GraphInterrupt | GraphPaused)
    return GraphInterrupt() if is_pause else error
