"""Spans for what LangGraph does not trace, since it is no node: a plan's steps, and tools that are plain functions."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from langchain_core.callbacks import AsyncCallbackManager, AsyncParentRunManager
from langchain_core.runnables.config import patch_config, set_config_context, var_child_runnable_config

from troupeflow.engine.result import Result
from troupeflow.state.values import dumps, plain

T = TypeVar("T")

Work = Callable[[], Coroutine[Any, Any, T]]


async def traced_step(name: str, given: Result, work: Work[Result]) -> Result:
    if not (callbacks := _callbacks()):
        return await work()
    span = await callbacks.on_chain_start(None, {"input": plain(given.data)}, name=name)
    try:
        result = await _inside(span, work)
    except BaseException as error:
        await span.on_chain_error(error)
        raise
    await span.on_chain_end({"output": plain(result.data)})
    return result


async def traced_tool(name: str, arguments: dict[str, Any], call_id: str, work: Work[T]) -> T:
    if not (callbacks := _callbacks()):
        return await work()
    span = await callbacks.on_tool_start(
        {"name": name}, dumps(arguments), name=name, inputs=arguments, tool_call_id=call_id
    )
    try:
        value = await _inside(span, work)
    except BaseException as error:
        await span.on_tool_error(error)
        raise
    await span.on_tool_end(value)
    return value


async def trace_failure(error: Exception) -> None:
    """A node that goes on after its member failed ends well itself, so the error gets a span inside it."""
    if callbacks := _callbacks():
        await (await callbacks.on_chain_start(None, {}, name="@failure")).on_chain_error(error)


def _callbacks() -> AsyncCallbackManager | None:
    inherited = (var_child_runnable_config.get() or {}).get("callbacks")
    return AsyncCallbackManager.configure(inherited) if getattr(inherited, "inheritable_handlers", inherited) else None


async def _inside(span: AsyncParentRunManager, work: Work[T]) -> T:
    with set_config_context(patch_config(var_child_runnable_config.get(), callbacks=span.get_child())) as context:
        return await asyncio.create_task(work(), context=context)
