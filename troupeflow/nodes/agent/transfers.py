"""The tools with which an agent hands a request to another, and so ends its turn without an answer."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from troupeflow.engine.context import Context
from troupeflow.engine.member import Member
from troupeflow.engine.step import TRANSFER, Result, Step
from troupeflow.journal.packing import Record
from troupeflow.nodes.agent.agent_tool import AgentTool
from troupeflow.nodes.agent.toolbox import to_tool
from troupeflow.nodes.prompts import section
from troupeflow.state import paths
from troupeflow.state.values import as_text


def transfer_tool(target: Member) -> AgentTool:
    async def transfer(context: Context, reason: str = "") -> str:
        context.workspace.hand_over(target.name)
        return f"Transferred to {target.name}."

    transfer.__name__ = "transfer_to_" + "_".join(target.name.split())
    transfer.__doc__ = f"Hand the request to {target.name}, who then answers it. {target.description}".strip()
    return dataclasses.replace(to_tool(transfer), local=True)


def handover(step: Step, requests: Sequence[dict[str, Any]], evidence: Sequence[tuple[Any, Record]]) -> str:
    """What the next agent is told: why, and what this one's tools found, so that they need not be called again."""
    reasons = [
        it["args"].get("reason") for it in requests if isinstance(it["args"], dict) and "transfer_to_" in it["name"]
    ]
    said = f"{step.member.name} handed this request to {step.progress.notes[TRANSFER]}. {reasons[-1] or ''}".strip()
    found = (section("tool_result", it["value"], f"{it['tool']}({as_text(arguments)})") for arguments, it in evidence)
    return "\n".join([said, *found])


def transfer_in(step: Step, result: Result) -> str | None:
    """Whom the pattern's step that gave `result` handed the request to, if it did."""
    name = paths.join((result.path or "")[len(paths.join(step.path, "")) :], TRANSFER)
    return str(step.result(name).value) if step.finished(name) else None
