"""A workflow as a LangChain runnable and as a LangChain tool."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any, Protocol

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool

from troupeflow.engine.outcomes import run_failed
from troupeflow.journal.background import blocking, iterate
from troupeflow.nodes.agent.toolbox import WorkflowTask, WorkflowTool
from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import journal_of
from troupeflow.state.errors import UsageError
from troupeflow.state.paths import checked_name
from troupeflow.state.usage import usage_metadata
from troupeflow.state.values import as_text


class Startable(Protocol):
    name: str

    async def astart(self, task: Any) -> Run: ...

    async def arun(self, task: Any) -> Run: ...


def _answer(run: Run) -> str:
    if run.status == "failed":
        raise run_failed(journal_of(run).ledger, run) from run.error
    if run.pending:
        raise UsageError("the workflow asked for approval, and here nobody can answer", "Use run() or compile().")
    return as_text(run.output)


class _AsAgent(Runnable[Any, BaseMessage]):
    def __init__(self, flow: Startable) -> None:
        self.flow, self.name = flow, flow.name

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> BaseMessage:
        return blocking(self.ainvoke(input, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> BaseMessage:
        async def reply(given: Any) -> BaseMessage:
            run = await self.flow.arun(_task_of(given))
            return AIMessage(_answer(run), usage_metadata=usage_metadata(run.usage))

        return await self._acall_with_config(reply, input, config)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[BaseMessage]:
        return iterate(self.astream(input, config))

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncGenerator[BaseMessage, None]:
        async def one_input() -> AsyncIterator[Any]:
            yield input

        async for chunk in self._atransform_stream_with_config(one_input(), self._chunks, config):
            yield chunk

    async def _chunks(self, inputs: AsyncIterator[Any]) -> AsyncIterator[BaseMessage]:
        run = await self.flow.astart(_task_of(await anext(inputs)))
        sent, written, spoiled = "", "", False
        async with contextlib.aclosing(run.astream()) as events:
            async for event in events:
                # What was sent cannot be taken back, so after a fault the rest waits for the run's end.
                spoiled = spoiled or (bool(written) and event.type in ("step_retried", "step_failed"))
                if event.type == "token" and event.final and not spoiled:
                    written += event.text or ""
                    if fresh := written.strip()[len(sent) :]:  # The output is stripped too.
                        sent += fresh
                        yield AIMessageChunk(content=fresh)
        answer = _answer(run)
        rest = answer[len(sent) :] if answer.startswith(sent) else f"\n\n{answer}"
        yield AIMessageChunk(content=rest, usage_metadata=usage_metadata(run.usage), chunk_position="last")


def _task_of(given: Any) -> Any:
    return given["messages"] if isinstance(given, dict) and "messages" in given else given


def as_agent(flow: Startable) -> Runnable[Any, BaseMessage]:
    return _AsAgent(flow)


def as_tool(flow: Startable, name: str, description: str) -> BaseTool:
    async def arun(task: str) -> str:
        return _answer(await flow.arun(task))

    return WorkflowTool(
        name=checked_name(name),
        description=description or f"Hand a task to {name}.",
        args_schema=WorkflowTask,
        func=lambda task: blocking(arun(task)),
        coroutine=arun,
        workflow=flow,
    )
