"""A tool's `approve`, as a test of one call's arguments."""

import dis
import inspect
import re
from collections.abc import Awaitable, Callable
from types import CodeType
from typing import Any

from troupeflow.engine import user_code
from troupeflow.engine.context import Context, context_parameter
from troupeflow.engine.step import Step
from troupeflow.nodes.agent.agent_tool import AgentTool
from troupeflow.state.errors import UsageError

_NAMES_FOR_ALL = ("args", "arguments", "a", "call", "kwargs", "kw", "params", "tool_args", "tool_input", "_")
_DICT_METHODS = ("get", "items", "keys", "values")


def condition_of(tool: AgentTool, approve: Any) -> Callable[[Step, dict[str, Any]], Awaitable[bool]]:
    """`approve` gets the arguments that it names, and all of them for a parameter that is plainly meant as a dict."""

    async def always(step: Step, arguments: dict[str, Any]) -> bool:
        return True

    if not callable(approve):
        return always
    context, offered = context_parameter(approve), tool.parameters.get("properties", {})
    parameters = [it for it in inspect.signature(approve).parameters.values() if it.name != context]
    takes_all = any(it.kind is it.VAR_KEYWORD for it in parameters)
    named = {it.name: it for it in parameters if it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL)}
    # A parameter with a default is a setting of the function's own, unless it sees nothing else.
    sees_nothing = not (takes_all or context or named.keys() & offered.keys())
    unknown = [name for name, it in named.items() if name not in offered and it.default is it.empty]
    unknown = unknown or (list(named)[:1] if sees_nothing else [])
    for name in unknown:
        # A misspelt name would get the dict, compare as unequal, and let each call through.
        if len(unknown) > 1 or not _takes_dict(approve, named[name]):
            cause = f"`approve` takes '{name}', which is not an argument of the tool '{tool.name}'"
            raise UsageError(cause, f"Name any of: {', '.join(offered) or 'none'}. Or take `args`, a dict of them all.")

    fields = getattr(tool.arguments_model, "model_fields", {})
    aliases = {name: it.validation_alias for name, it in fields.items() if isinstance(it.validation_alias, str)}

    async def asks(step: Step, arguments: dict[str, Any]) -> bool:
        arguments = arguments | {alias: arguments[name] for name, alias in aliases.items() if alias in offered}
        keywords: dict[str, Any] = {name: None for name, it in named.items() if it.default is it.empty}
        keywords |= {name: it for name, it in arguments.items() if takes_all or name in named}
        keywords |= dict.fromkeys(unknown, arguments) | ({context: Context(step)} if context else {})
        by_place = [arguments] if parameters and not (named or takes_all or context) else []  # As in `lambda *args`.
        return bool(await user_code.call(approve, *by_place, keywords=keywords))

    return asks


def _takes_dict(fn: Any, parameter: inspect.Parameter) -> bool:
    if parameter.name in _NAMES_FOR_ALL or re.search(r"\b([dD]ict|Mapping)\b", str(parameter.annotation)):
        return True
    fn = inspect.unwrap(getattr(fn, "func", fn))
    code = getattr(fn, "__code__", None) or getattr(type(fn).__call__, "__code__", None)
    return code is not None and _reads_as_dict(code, parameter.name)


def _reads_as_dict(code: CodeType, name: str) -> bool:
    """Whether it holds `name[key]` or `name.get`. By its bytecode, since a lambda at a prompt has no source."""
    steps = list(dis.get_instructions(code))
    for place, step in enumerate(steps):
        loaded = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and name in loaded:
            after = steps[place + 1 : place + 3]
            if after[0].opname in ("LOAD_ATTR", "LOAD_METHOD") and after[0].argval in _DICT_METHODS:
                return True
            if any(it.opname == "BINARY_SUBSCR" or (it.opname, it.argrepr) == ("BINARY_OP", "[]") for it in after):
                return True
    return any(_reads_as_dict(inner, name) for inner in code.co_consts if isinstance(inner, CodeType))
