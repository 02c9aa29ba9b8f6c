"""A search only reads, so it can be tried again, where another tool may have had its effect."""

import re
from typing import Any

from troupeflow.engine.step import Step
from troupeflow.nodes.agent.toolbox import Outcome, Tool
from troupeflow.state.errors import StepError
from troupeflow.tools.search.source_tool import SourceTool

_PASSING = re.compile("Timeout|Connect")


def is_search(tool: Tool) -> bool:
    """One of ours, or a function that says that it returns sources."""
    returns = getattr(tool.made_from, "__annotations__", {}).get("return")
    return isinstance(tool.made_from, SourceTool) or bool(re.search(r"\bSource]", str(returns)))


async def run_patiently(tool: Tool, step: Step, arguments: dict[str, Any], turn: int) -> Outcome:
    try:
        return await tool.run(step, arguments, turn)
    except StepError as error:
        # By name, since each HTTP client has classes of its own.
        if not (is_search(tool) and _PASSING.search(type(error.__cause__).__name__)):
            raise
    return await tool.run(step, arguments, turn)
