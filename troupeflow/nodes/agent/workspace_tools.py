"""The tools with which an agent reads and writes entries."""

import dataclasses
import functools
from typing import Any

from troupeflow.engine.context import Context
from troupeflow.nodes.agent.agent_tool import AgentTool
from troupeflow.nodes.agent.toolbox import to_tool
from troupeflow.state.errors import StepError


async def read_workspace(context: Context, path: str = "") -> Any:
    """Read the entry that an earlier step made at `path`. With no path, list the paths."""
    if not path:
        return sorted(context.workspace)
    if path not in context.workspace:
        raise StepError(f"there is no entry '{path}'", f"Entries: {', '.join(sorted(context.workspace)) or 'none'}.")
    return context.workspace[path].value


async def write_workspace(context: Context, key: str, value: Any) -> str:
    """Keep `value`, which may be any JSON, under `key`, for later steps to read."""
    context.workspace.write(key, value)
    return f"Written to {context.step}/{key}."


@functools.cache
def workspace_tools() -> list[AgentTool]:
    return [dataclasses.replace(to_tool(fn), local=True) for fn in (read_workspace, write_workspace)]
