"""The tools with which an agent hands a request to another, and so ends its turn without an answer."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any, cast

from langchain_core.messages import AIMessage

from troupeflow.engine.context import Context
from troupeflow.engine.member import Member
from troupeflow.engine.step import TRANSFER, Result, Step
from troupeflow.journal.packing import Record
from troupeflow.nodes.agent.agent_tool import AgentTool, Call
from troupeflow.nodes.agent.toolbox import to_tool
from troupeflow.nodes.prompts import section
from troupeflow.state import paths
from troupeflow.state.values import as_text

_PREFIX = "transfer_to_"


def transfer_tools(targets: Sequence[Member]) -> list[AgentTool]:
    """Of several transfers in one reply the first is obeyed, whichever call happens to run first."""
    tools = {tool.name: tool for tool in map(_transfer_tool, targets)}

    async def run(step: Step, call: Call) -> Any:
        reply = cast(AIMessage, call.messages[-1])
        first = next(it["name"] for it in reply.tool_calls if it["name"] in tools)
        if call.name != first:
            return f"Not transferred: one agent has the request at a time, and {first} came first."
        # `handover` reads the reason, under any name. An older run refused some calls, and must replay as it went.
        was_refused = any(it.get("call_id") == call.id and it.get("error") for it in step.trace.calls.values())
        return await tools[first].run(step, call if was_refused else dataclasses.replace(call, arguments={}))

    return [dataclasses.replace(tool, run=run, local=True) for tool in tools.values()]


def _transfer_tool(target: Member) -> AgentTool:
    name = target.name  # Whatever the tool holds is part of its agent's fingerprint.

    async def transfer(context: Context, reason: str = "") -> str:
        context.workspace.hand_over(name)
        return f"Transferred to {name}."

    transfer.__name__ = _PREFIX + "_".join(name.split())
    transfer.__doc__ = f"Hand the request to {name}, who then answers it. {target.description}".strip()
    return to_tool(transfer)


def handover(
    step: Step, tools: Mapping[str, AgentTool], reply: AIMessage, evidence: Sequence[tuple[Any, Record]]
) -> str:
    """What the next agent is told: why, who else was wanted, and what this one wrote and found."""
    reasons: dict[str, list[str]] = {}
    for call in reply.tool_calls:
        if (name := call["name"]).startswith(_PREFIX) and name in tools and tools[name].local:
            reasons.setdefault(name.removeprefix(_PREFIX), []).extend(map(as_text, filter(None, call["args"].values())))
    agent, target, (first, *others) = step.member.name, step.progress.notes[TRANSFER], reasons
    said = [" ".join([f"{agent} handed this request to {target}.", *reasons[first]]).strip()]
    if reply.text.strip():
        said.append(f"{agent} also wrote this, which the user has not seen:\n{section('reply', reply.text.strip())}")
    for other in others:
        wish = f"{agent} also wanted {other}, who has not had the request. Hand it on if that is still needed."
        said.append(" ".join([wish, *reasons[other]]).strip())
    if others:
        step.details["not_transferred"] = others
        warning = "Step '%s' made several transfers at once. The request goes to %s, who is told of the others: %s."
        logging.getLogger("troupeflow").warning(warning, step.path, target, ", ".join(others))
    found = (section("tool_result", it["value"], f"{it['tool']}({as_text(arguments)})") for arguments, it in evidence)
    return "\n".join([*said, *found])


def transfer_in(step: Step, result: Result) -> str | None:
    """Whom the pattern's step that gave `result` handed the request to, if it did."""
    name = paths.join((result.path or "")[len(paths.join(step.path, "")) :], TRANSFER)
    return str(step.result(name).value) if step.finished(name) else None
