"""What a user gives as `tools`, turned into an agent's tools."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel

from troupeflow.engine.children import run_child, sees_no_sibling
from troupeflow.engine.member import Member
from troupeflow.engine.step import Result, Step
from troupeflow.engine.undo import undo_inside
from troupeflow.nodes.agent.agent_tool import AgentTool, Call, spec_of
from troupeflow.nodes.agent.arguments import parameters_of, validated
from troupeflow.nodes.agent.conditions import condition_of
from troupeflow.nodes.agent.function_tools import function_tool, langchain_tool
from troupeflow.nodes.agent.tool import Tool
from troupeflow.state import paths
from troupeflow.state.errors import TroupeflowError, UsageError


class WorkflowTask(BaseModel):
    task: str


class WorkflowTool(StructuredTool):
    """What `as_tool()` gives. One of our agents runs its workflow inside its own run, and not as a new one."""

    workflow: Any


def to_tools(items: object) -> dict[str, AgentTool]:
    if not isinstance(items, list | tuple):
        raise UsageError(f"tools={items!r} is not a list", "Write tools=[…].")
    tools: dict[str, AgentTool] = {}
    for tool in map(to_tool, items):
        if tool.name in tools:
            raise UsageError(f"two tools are called '{tool.name}'", "Give each a name of its own.")
        tools[tool.name] = tool
    return tools


def to_tool(item: object) -> AgentTool:
    if isinstance(item, AgentTool):
        return item
    if isinstance(item, Tool):
        return _with_rules(to_tool(item.fn), item)
    if isinstance(item, WorkflowTool):
        return dataclasses.replace(
            _workflow_tool(item.workflow, item.name, item.description), direct=item.return_direct
        )
    if isinstance(item, BaseTool):
        return langchain_tool(item)
    if isinstance(item, Member):
        return _workflow_tool(item, item.name, item.description)
    if callable(item):
        return function_tool(item)
    if isinstance(item, dict):
        remedy = "A tool that the provider runs goes on the model: model.bind(tools=[…])."
        raise UsageError(f"{item!r} only describes a tool, so nothing could run it", remedy)
    raise UsageError(f"{item!r} is not a tool", "Give a function, a LangChain tool or a workflow.")


def _workflow_tool(workflow: Member, name: str, description: str) -> AgentTool:
    parameters = parameters_of(WorkflowTask)

    async def run(step: Step, call: Call) -> Result:
        given = Result.of(validated(WorkflowTask, parameters, call.arguments)["task"])
        try:
            return await run_child(step, name, given, turn=call.turn, task=given.data, sees=sees_no_sibling)
        except TroupeflowError:  # The model is told, and may well try another way.
            await undo_inside(step.execution, paths.join(step.path, paths.numbered(name, call.turn)))
            raise

    return AgentTool(spec_of(name, description, parameters), run, name, WorkflowTask, workflow)


def _with_rules(tool: AgentTool, rules: Tool) -> AgentTool:
    if tool.workflow and (rules.retries or rules.timeout):
        raise UsageError(
            f"the tool '{tool.name}' is a workflow", "Give `retries` and `timeout` to the workflow itself."
        )
    return dataclasses.replace(
        tool,
        made_from=(tool.made_from, rules.approve, rules.retries, rules.timeout),
        approve=condition_of(tool, rules.approve) if rules.approve else None,
        retries=rules.retries,
        timeout=rules.timeout,
        compensate=rules.compensate,
    )


def workflows_in(tools: Mapping[str, AgentTool]) -> dict[str, Member]:
    return {name: tool.workflow for name, tool in tools.items() if tool.workflow}


def listed(tools: Mapping[str, AgentTool]) -> str:
    """For a planner's prompt."""
    lines = [
        f"- {name}({', '.join(it.parameters.get('properties', ()))}): {it.description}" for name, it in tools.items()
    ]
    return "\n".join(lines) or "(none)"
