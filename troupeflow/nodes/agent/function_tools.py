"""Plain functions and LangChain tools, as an agent's tools."""

import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from langchain_core.callbacks import BaseCallbackManager, BaseRunManager
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.pydantic import get_fields
from pydantic import Field, create_model
from pydantic import v1 as pydantic_1

from troupeflow.engine.abandoned import call_in_step
from troupeflow.engine.context import Context, context_parameter
from troupeflow.engine.step import Step
from troupeflow.engine.tracing import traced_tool
from troupeflow.nodes.agent.agent_tool import AgentTool, Call, spec_of
from troupeflow.nodes.agent.arguments import INVALID, WrongArguments, check_dropped, parameters_of, validated
from troupeflow.nodes.agent.injection import Injector, is_injected, is_marked, refuse_unfilled
from troupeflow.nodes.agent.iterators import collecting_yields, reading_iterators
from troupeflow.state.errors import StepError, UsageError, faults_of
from troupeflow.tools.search.source_tool import SourceTool

Fields = dict[str, tuple[Any, Any]]
"""Each parameter's annotation and default, which is `...` if it has none."""


def function_tool(fn: Callable[..., Any]) -> AgentTool:
    """Not through LangChain's `tool`, which keeps names such as `config` for itself, and gives only a result's text."""
    named = getattr(fn, "func", fn)  # A `functools.partial` has its function's name and docstring.
    name, context = getattr(named, "__name__", type(fn).__name__).strip("<>"), context_parameter(fn)
    try:
        fields = _fields_of(fn, context)
        configs = [key for key, (hint, _) in fields.items() if RunnableConfig in (hint, *get_args(hint))]
        injected = {key: field for key, field in fields.items() if is_injected(field[0])}
        tracers = [key for key, (hint, _) in fields.items() if _is_for_tracing(key, hint)]
        model = _model(name, {key: it for key, it in fields.items() if key not in (*configs, *injected, *tracers)})
        parameters = parameters_of(model)
    except (NameError, TypeError, ValueError, RuntimeError) as error:
        raise _not_describable(name, error) from error
    refuse_unfilled(name, {key: hint for key, (hint, default) in injected.items() if default is ...})
    ids = [key for key, (hint, _) in injected.items() if is_marked(hint, InjectedToolCallId)]
    rest = [key for key, it in inspect.signature(fn).parameters.items() if it.kind is it.VAR_KEYWORD]
    injector, whole = None, reading_iterators(collecting_yields(fn))
    if injected.keys() - ids:
        injector = Injector(StructuredTool(name=name, args_schema=_model(name, injected)))

    async def run(step: Step, call: Call) -> Any:
        async def work() -> Any:
            valid = validated(model, parameters, call.arguments)
            keywords = {key: value for key, value in valid.items() if value or key not in rest}
            keywords |= {context: Context(step)} if context else {}
            keywords |= {key: ensure_config().get(key) for key in tracers}
            keywords |= await injector.arguments(step, call.request({}), call.messages) if injector else {}
            keywords |= dict.fromkeys(ids, call.id) | {key: ensure_config() for key in configs}
            return await call_in_step(step, whole, keywords=keywords, slot=call.slot)

        return await traced_tool(name, call.arguments, call.id, work)

    finds_sources = re.search(r"\bSource]", str(getattr(fn, "__annotations__", {}).get("return")))
    return AgentTool(spec_of(name, inspect.getdoc(named) or "", parameters), run, fn, model, search=bool(finds_sources))


def langchain_tool(given: BaseTool) -> AgentTool:
    tool = given
    fn = tool.func if isinstance(tool, StructuredTool | SimpleTool) else None
    if fn and (whole := collecting_yields(fn)) != fn:
        tool = tool.model_copy(update={"coroutine" if inspect.iscoroutinefunction(whole) else "func": whole})
    try:
        parameters, injector = parameters_of(tool), _injector_of(tool)
    except UsageError:
        raise
    except (NameError, TypeError, ValueError, RuntimeError, KeyError) as error:
        raise _not_describable(tool.name, error) from error
    invoke = tool.ainvoke if _is_async(tool) else tool.invoke

    async def run(step: Step, call: Call) -> Any:
        _refuse_lost_arguments(tool, call.arguments, has_runtime=injector is not None)
        check_dropped(tool, parameters, call.arguments)
        request = call.request(call.arguments)
        if injector:
            request = call.request(await injector.arguments(step, request, call.messages))
        try:
            return await call_in_step(step, invoke, [request], slot=call.slot)
        except StepError as error:
            if isinstance(error.__cause__, INVALID):  # Its own text would quote the injected state.
                raise WrongArguments(faults_of(error.__cause__.errors()), parameters.get("properties", ())) from error
            raise

    model = None if isinstance(tool, SimpleTool) and not tool.args_schema else tool.tool_call_schema
    spec = spec_of(tool.name, tool.description, parameters)
    return AgentTool(
        spec, run, given, model, search=isinstance(tool, SourceTool), direct=tool.return_direct, extras=tool.extras
    )


def _refuse_lost_arguments(tool: BaseTool, arguments: dict[str, Any], *, has_runtime: bool) -> None:
    """LangChain puts its own objects under these names, so an MCP server would run the call with its defaults."""
    if isinstance(tool, StructuredTool) and isinstance(tool.args_schema, dict):
        taken = ["config", "run_manager", *["runtime"] * has_runtime]
        declared = tool.args_schema.get("properties", {})
        for name in taken:
            if isinstance(it := declared.get(name), dict) and arguments.get(name) not in (None, it.get("default")):
                cause = f"it did not run, since LangChain cannot pass on an argument called '{name}'"
                raise StepError(cause, "The tool's author must rename that argument.", fatal=True)


def _is_async(tool: BaseTool) -> bool:
    kind = type(tool)
    usual = (BaseTool.ainvoke, StructuredTool.ainvoke, SimpleTool.ainvoke)
    if kind.arun is not BaseTool.arun or kind.ainvoke not in usual:
        return True
    if isinstance(tool, StructuredTool | SimpleTool):
        return tool.coroutine is not None
    return kind._arun is not BaseTool._arun


def _is_for_tracing(name: str, hint: Any) -> bool:
    """LangChain goes by the name alone, but a `callbacks: list[str]` is plainly for the model."""
    is_named = name in ("callbacks", "run_manager")
    return is_named and (hint is Any or is_marked(hint, BaseCallbackManager, BaseRunManager))


def _injector_of(tool: BaseTool) -> Injector | None:
    schema, fn = tool.get_input_schema(), getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    hints = get_all_basemodel_annotations(schema)
    refuse_unfilled(tool.name, {key: hints.get(key) for key, it in get_fields(schema).items() if _is_required(it)})
    hints = (get_type_hints(fn, include_extras=True) if inspect.isroutine(fn) else {}) | hints
    wanted = [it for it in hints.values() if is_injected(it) and not is_marked(it, InjectedToolCallId)]
    # LangGraph also fills a parameter that is only called `runtime`.
    return Injector(tool) if wanted or hints.get("runtime") is Any else None


def _is_required(field: Any) -> bool:
    return bool(field.is_required() if hasattr(field, "is_required") else field.required)


def _fields_of(fn: Callable[..., Any], context: str | None) -> Fields:
    """Not the context, nor what a `partial` has bound. `**kwargs` is one optional object, as LangChain has it."""
    hidden = {context, *getattr(fn, "keywords", ())}
    scope = getattr(inspect.unwrap(getattr(fn, "func", fn)), "__globals__", {})
    fields: Fields = {}
    for parameter in inspect.signature(fn).parameters.values():
        if parameter.name not in hidden and parameter.kind is not parameter.VAR_POSITIONAL:
            hint = Any if parameter.annotation is parameter.empty else parameter.annotation
            if parameter.kind is parameter.VAR_KEYWORD:
                fields[parameter.name] = (dict[str, Any], None)
                continue
            hint = get_type_hints(SimpleNamespace(__annotations__={"it": hint}), scope, include_extras=True)["it"]
            if get_origin(hint) is Annotated and (told := [it for it in get_args(hint)[1:] if isinstance(it, str)]):
                hint = Annotated[hint, Field(description=told[0])]
            fields[parameter.name] = (hint, ... if parameter.default is parameter.empty else parameter.default)
    return fields


def _model(name: str, fields: Mapping[str, Any]) -> Any:
    if any(is_marked(hint, pydantic_1.BaseModel) for hint, _ in fields.values()):
        return pydantic_1.create_model(name, **fields)
    takes_objects = any(is_injected(hint) for hint, _ in fields.values())
    with warnings.catch_warnings(action="ignore"):  # An argument may well be called `json` or `schema`.
        return create_model(name, __config__={"arbitrary_types_allowed": takes_objects}, **fields)


def _not_describable(name: str, error: Exception) -> UsageError:
    remedy = "Annotate its parameters with JSON types or Pydantic models."
    return UsageError(f"the tool '{name}' cannot be described to a model: {error}", remedy)
