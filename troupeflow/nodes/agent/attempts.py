"""The attempts at one tool call, under the tool's `retries` and `timeout`."""

import asyncio
import re
from typing import Any

from langchain_core.messages import ToolMessage

from troupeflow.engine import abandoned, undo
from troupeflow.engine.backoff import LONGEST_RETRY_AFTER, wait_before_retry
from troupeflow.engine.interrupts import asking
from troupeflow.engine.step import Step
from troupeflow.nodes.agent.agent_tool import AgentTool, Call
from troupeflow.nodes.agent.arguments import WrongArguments
from troupeflow.nodes.agent.outcomes import stored
from troupeflow.state.errors import Rejected, StepError, StepTimeout, TroupeflowError
from troupeflow.state.values import encode

# By name, since each HTTP client has classes of its own.
_PASSING = re.compile("Timeout|Connect")


async def run_tool(step: Step, tool: AgentTool, call: Call, key: str) -> Any:
    """What the tool returned. `key` names the call in the journal. A failed attempt's updates are dropped."""
    progress = step.progress
    updates, attempt = list(progress.updates), 0
    while True:
        attempt += 1
        try:
            returned = await _attempt(step, tool, call, key)
            # MCP's tools, and those with `handle_tool_error`, return their exception.
            if isinstance(returned, ToolMessage) and returned.status == "error":
                if attempt <= tool.retries:
                    raise StepError(returned.text)
                progress.updates[:] = updates
            return returned
        except TroupeflowError as error:
            progress.updates[:] = updates
            is_passing = tool.search and attempt == 1 and _PASSING.search(type(error.__cause__).__name__)
            if not is_passing and not (attempt <= tool.retries and _may_retry(error)):
                raise
            await asyncio.sleep(0 if is_passing else wait_before_retry(attempt, error))


def _may_retry(error: TroupeflowError) -> bool:
    if isinstance(error, StepTimeout):
        return error.passing
    is_hopeless = error.fatal or isinstance(error, WrongArguments | Rejected)
    return not is_hopeless and (error.retry_after or 0) <= LONGEST_RETRY_AFTER


async def _attempt(step: Step, tool: AgentTool, call: Call, key: str) -> Any:
    try:
        async with asyncio.timeout(tool.timeout):
            return await _with_effect(step, tool, call, key)
    except TimeoutError:
        left = abandoned.find(step, call.slot)
    await undo.undo_tool_call(step.execution, step.path, key)
    abandoned.take(step.journal, step.path, call.slot)
    if left and not left.outcome.done():  # A thread cannot be stopped, and a retry would run beside it.
        raise StepTimeout(f"it took over {tool.timeout:g} s", "It still runs, and may yet have its effect.")
    raise StepTimeout(f"it took over {tool.timeout:g} s", passing=True)


async def _with_effect(step: Step, tool: AgentTool, call: Call, key: str) -> Any:
    def note_effect(**fields: Any) -> None:
        if tool.compensate:
            about = {"call": key, "tool": tool.name, "call_id": call.id, "slot": call.slot, "origin": step.origin}
            step.record("tool_effect", **about, input=encode(call.arguments), author=tool.name, **fields)

    try:
        if tool.workflow:
            returned = await tool.run(step, call)
        else:
            with asking(step, key, tool=tool.name):
                returned = await tool.run(step, call)
    except asyncio.CancelledError:
        note_effect(value=None, details={"unfinished": True})
        raise
    if tool.compensate and not (isinstance(returned, ToolMessage) and returned.status == "error"):
        note_effect(value=stored(returned))
    return returned
