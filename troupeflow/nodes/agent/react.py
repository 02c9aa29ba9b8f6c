"""The ReAct loop: the model thinks, its tools run, and their results go back to it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from troupeflow.engine.budget import BudgetSpent
from troupeflow.engine.execution import NOT_FAILURES
from troupeflow.engine.step import TRANSFER, Step
from troupeflow.journal.packing import Record
from troupeflow.models.names import ModelSpec
from troupeflow.nodes import model_calls
from troupeflow.nodes.agent import call_updates
from troupeflow.nodes.agent.agent_tool import AgentTool
from troupeflow.nodes.agent.outcomes import media_of
from troupeflow.nodes.agent.results import with_results
from troupeflow.nodes.agent.tool_calls import call_tool
from troupeflow.nodes.agent.transfers import handover
from troupeflow.nodes.briefing import Opening
from troupeflow.nodes.outputs import read_output
from troupeflow.state import paths
from troupeflow.state.errors import NothingFound, OutputError
from troupeflow.state.messages import dump_message
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text, plain, restore

OUT_OF_ROUNDS = "You may call no more tools. Give your best answer now from what you have, and say what is missing."


async def react(
    step: Step,
    model: ModelSpec,
    opening: Opening,
    tools: Mapping[str, AgentTool],
    *,
    output: type[BaseModel] | None,
    max_tool_rounds: int,
    out_of_rounds: str = OUT_OF_ROUNDS,
) -> Any:
    specs = [tool.offered for tool in tools.values()]
    turns: Counter[str] = Counter()
    messages, evidence = opening.messages, list(opening.misses)

    def read(text: str) -> Any:
        if not any(name in text for name in opening.source_ids):
            _require_evidence(step, evidence)
        return read_output(output, text) if output else text.strip()

    if any(tool.workflow for tool in tools.values()):
        call_updates.decide_order(step)
    for _ in range(max_tool_rounds):
        # Text that comes with tools on offer may be a preamble to a call, so it is not streamed as the output.
        bare = not specs
        reply = await model_calls.ask(
            step, model, messages, tools=specs, schema=output if bare else None, final=bare and not output
        )
        # A call where no tools are on offer is answered as one of an unknown tool.
        if specs or reply.cut_off or not _requests(reply.message):
            answer = await model_calls.answer_or_calls(step, model, messages, reply, read, output, specs)
            if not isinstance(answer, model_calls.Asked):
                return answer
            reply = answer
        requests = _requests(reply.message)
        results = await _run_together(step, tools, requests, turns, [*messages, reply.message])
        known, messages = len(messages) + 1, with_results(step, [*messages, reply.message], results)
        for request, result in zip(requests, results, strict=True):
            if not (request["name"] in tools and tools[request["name"]].local):
                evidence.append((plain(result["edited"]) if "edited" in result else request["args"], result))
        if TRANSFER in step.progress.notes:
            return handover(step, tools, reply.message, evidence)
        if all(not result["error"] and tools[result["tool"]].direct for result in results):
            with contextlib.suppress(OutputError):  # If it is not of the output's type, the model must make that.
                value = _direct_value(results[-1], output)
                _require_evidence(step, evidence)
                _record_results(step, messages[known:])
                return value
    if not opening.source_ids:
        _require_evidence(step, evidence)
    if max_tool_rounds:
        step.details["stopped"] = f"out of tool rounds after {max_tool_rounds}"
        messages = [*messages, HumanMessage(out_of_rounds)]
    reply = await model_calls.ask(step, model, messages, schema=output, final=not output)
    if _requests(reply.message) and not reply.message.text.strip():
        cause = f"it still called tools after {max_tool_rounds} rounds, and gave no answer"
        raise OutputError(cause, "Raise `max_tool_rounds`, or give it less to do.")
    return await model_calls.read_or_ask_again(step, model, messages, reply, read, output)


def _record_results(step: Step, results: list[BaseMessage]) -> None:
    """No model is sent them, but the step's messages must not end with a call that has no result."""
    replies = [place for place, message in enumerate(step.trace.messages) if message["type"] == "ai"]
    step.record("sent", at=max(replies, default=-1) + 1, messages=[dump_message(message) for message in results])


def _direct_value(result: Record, output: Any) -> Any:
    if output:
        return read_output(output, result["value"])
    return media_of(result) or restore(result.get("result", result["value"]))


def _requests(message: AIMessage) -> list[dict[str, Any]]:
    """A malformed call's arguments are still text."""
    return [{**call, "name": call["name"] or ""} for call in (*message.tool_calls, *message.invalid_tool_calls)]


async def _run_together(
    step: Step,
    tools: Mapping[str, AgentTool],
    requests: list[dict[str, Any]],
    turns: Counter[str],
    messages: list[BaseMessage],
) -> list[Record]:
    limit = step.execution.max_concurrency or (step.execution.config or {}).get("max_concurrency")
    room = asyncio.Semaphore(limit or len(requests))

    async def call(request: dict[str, Any], turn: int) -> Record:
        place: dict[str, Any] = {"call_id": request["id"] or "", "turn": turn, "messages": messages}
        async with room:
            return await call_tool(step, tools, request["name"], request["args"], **place)

    calls, names = [], []
    for request in requests:
        turns[request["name"]] += 1
        calls.append(call(request, turns[request["name"]]))
        names.append(paths.numbered(request["name"], turns[request["name"]]))
    # A call that waits for approval must not cancel those beside it.
    results = await asyncio.gather(*calls, return_exceptions=True)
    stops = [result for result in results if isinstance(result, BaseException)]
    if stops:
        raise next((stop for stop in stops if not isinstance(stop, (*NOT_FAILURES, BudgetSpent))), stops[0])
    returned = [result for result in results if not isinstance(result, BaseException)]
    call_updates.count(step, list(zip(names, returned, strict=True)))
    return returned


def _require_evidence(step: Step, evidence: list[tuple[Any, Record]]) -> None:
    """An answer made after only failed or empty calls is made up, and in a plan there is someone to try another way."""
    if step.grounded and evidence and all(result["error"] or result["empty"] for _, result in evidence):
        tried = [
            f"{result['tool']}({shorten(as_text(arguments), 120)}): {shorten(result['value'], 240)}"
            for arguments, result in evidence[-5:]
        ]
        raise NothingFound(f"each of its tool calls failed or came back empty. {'; '.join(tried)}")
