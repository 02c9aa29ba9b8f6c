"""An agent's tools, whatever they are made of: their descriptions for the model, and one way to run them."""

import dataclasses
import inspect
import warnings
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ValidationError, create_model

from troupeflow.engine.abandoned import call_in_step
from troupeflow.engine.context import Context, context_parameter
from troupeflow.engine.member import Member
from troupeflow.engine.step import Result, Step, storable
from troupeflow.engine.tracing import traced_tool
from troupeflow.engine.wrapper import run_child, sees_no_sibling
from troupeflow.nodes.prompts import text_of
from troupeflow.state.errors import StepError, UsageError, faults_of
from troupeflow.state.sources import Source
from troupeflow.state.values import plain


@dataclass(frozen=True)
class Outcome:
    text: str
    source_ids: list[str] = field(default_factory=list)
    empty: bool = False


@dataclass(frozen=True)
class Tool:
    """`run` gets the step, the arguments, and which call of this tool in the step it is."""

    spec: dict[str, Any]
    run: Callable[[Step, dict[str, Any], int], Awaitable[Outcome]]
    made_from: object
    workflow: Member | None = None
    local: bool = False
    """It only touches the workspace: it is run again on a replay, and is no evidence that the step found anything."""

    @property
    def name(self) -> str:
        return str(self.spec["function"]["name"])

    @property
    def description(self) -> str:
        return str(self.spec["function"].get("description", ""))


class WorkflowTask(BaseModel):
    task: str


class WorkflowTool(StructuredTool):
    """What `as_tool()` gives. One of our agents runs its workflow inside its own run, and not as a new one."""

    workflow: Any


def to_tools(items: object) -> dict[str, Tool]:
    if not isinstance(items, list | tuple):
        raise UsageError(f"tools={items!r} is not a list", "Write tools=[…].")
    tools: dict[str, Tool] = {}
    for tool in map(to_tool, items):
        if tool.name in tools:
            raise UsageError(f"two tools are called '{tool.name}'", "Give each a name of its own.")
        tools[tool.name] = tool
    return tools


def to_tool(item: object) -> Tool:
    if isinstance(item, Tool):
        return item
    if isinstance(item, WorkflowTool):
        return _workflow_tool(item.workflow, item.name, item.description)
    if isinstance(item, BaseTool):
        return _langchain_tool(item)
    if isinstance(item, Member):
        return _workflow_tool(item, item.name, item.description)
    if callable(item):
        return _function_tool(item)
    raise UsageError(f"{item!r} is not a tool", "Give a function, a LangChain tool or a workflow.")


def _spec(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def _parameters(schema: type[BaseModel]) -> dict[str, Any]:
    parameters: dict[str, Any] = convert_to_openai_tool(schema)["function"]["parameters"]
    return parameters


def _validated(schema: type[BaseModel], arguments: dict[str, Any]) -> dict[str, Any]:
    fields = schema.model_fields
    faults = [f"{name}: there is no such argument" for name in arguments if name not in fields]
    try:
        valid = schema.model_validate(arguments)
    except ValidationError as error:
        faults.append(faults_of(error.errors()))
    if faults:
        raise StepError(f"wrong arguments ({'; '.join(faults)})", f"It takes: {', '.join(fields) or 'none'}.")
    return {name: getattr(valid, name) for name in fields}


def _outcome(step: Step, value: Any) -> Outcome:
    if isinstance(value, list) and value and all(isinstance(item, Source) for item in value):
        return Outcome(storable("\n\n".join(map(str, value))), step.add_sources(value))
    data = storable(value)
    # `None` is what a tool with only an effect returns, so it is not an empty search.
    empty = (not isinstance(value, BaseModel) and plain(data) in ([], {})) or (
        isinstance(data, str) and not data.strip()
    )
    return Outcome("(no results)" if empty else "(done)" if data is None else text_of(data), empty=empty)


def _function_tool(fn: Callable[..., Any]) -> Tool:
    named = getattr(fn, "func", fn)  # A `functools.partial` has its function's name and docstring.
    name, context = getattr(named, "__name__", type(fn).__name__).strip("<>"), context_parameter(fn)
    try:
        schema = _schema_of(fn, name, context)
        spec = _spec(name, inspect.getdoc(named) or "", _parameters(schema))
    except (NameError, TypeError, ValueError, RuntimeError) as error:
        remedy = "Annotate its parameters with JSON types or Pydantic models."
        raise UsageError(f"the tool '{name}' cannot be described to a model: {error}", remedy) from error

    async def run(step: Step, arguments: dict[str, Any], turn: int) -> Outcome:
        keywords = _validated(schema, arguments) | ({context: Context(step)} if context else {})
        work = partial(call_in_step, step, fn, keywords=keywords, slot=f"{name} {turn}")
        return _outcome(step, await traced_tool(name, arguments, work))

    return Tool(spec, run, fn)


def _schema_of(fn: Callable[..., Any], name: str, context: str | None) -> type[BaseModel]:
    """The parameters that a model fills in: not the context, nor what a `partial` has bound."""
    hidden = {context, *getattr(fn, "keywords", ())}
    scope = getattr(inspect.unwrap(getattr(fn, "func", fn)), "__globals__", {})
    fields: dict[str, Any] = {}
    for parameter in inspect.signature(fn).parameters.values():
        if parameter.name not in hidden and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            hint = Any if parameter.annotation is parameter.empty else parameter.annotation
            hint = get_type_hints(SimpleNamespace(__annotations__={"it": hint}), scope, include_extras=True)["it"]
            fields[parameter.name] = (hint, ... if parameter.default is parameter.empty else parameter.default)
    with warnings.catch_warnings(action="ignore"):  # An argument may well be called `json` or `schema`.
        return create_model(name, **fields)


def _langchain_tool(tool: BaseTool) -> Tool:
    async def run(step: Step, arguments: dict[str, Any], turn: int) -> Outcome:
        request = {"type": "tool_call", "id": f"call_{turn}", "name": tool.name, "args": arguments}
        sync_only = isinstance(tool, StructuredTool | SimpleTool) and tool.coroutine is None
        sync_only = sync_only or type(tool)._arun is BaseTool._arun
        invoke = tool.invoke if sync_only else tool.ainvoke
        message = await call_in_step(step, invoke, [request], slot=f"{tool.name} {turn}")
        if not isinstance(message, ToolMessage):
            return _outcome(step, message)
        texts = [block["text"] for block in message.content_blocks if block["type"] == "text"]
        text = "\n".join(texts) or (text_of(storable(message.content)) if message.content else "")
        if message.status == "error":
            raise StepError(text)
        found = message.artifact
        if isinstance(found, list) and all(isinstance(item, Source) for item in found):
            return Outcome(storable(text) or "(no results)", step.add_sources(found), empty=not found)
        return _outcome(step, "" if text in ("[]", "{}") else text)

    return Tool(convert_to_openai_tool(tool), run, tool)


def _workflow_tool(workflow: Member, name: str, description: str) -> Tool:
    async def run(step: Step, arguments: dict[str, Any], turn: int) -> Outcome:
        given = Result.of(_validated(WorkflowTask, arguments)["task"])
        result = await run_child(step, name, given, turn=turn, task=given.data, sees=sees_no_sibling)
        return dataclasses.replace(_outcome(step, result.value), source_ids=list(result.source_ids))

    return Tool(_spec(name, description, _parameters(WorkflowTask)), run, name, workflow)


def workflows_in(tools: Mapping[str, Tool]) -> dict[str, Member]:
    return {name: tool.workflow for name, tool in tools.items() if tool.workflow}


def listed(tools: Mapping[str, Tool]) -> str:
    """For a planner's prompt."""
    lines = [
        f"- {name}({', '.join(tool.spec['function'].get('parameters', {}).get('properties', ()))}): {tool.description}"
        for name, tool in tools.items()
    ]
    return "\n".join(lines) or "(none)"
