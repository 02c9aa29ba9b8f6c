"""A plan of tool calls that refer to each other's results, as `#E1` or `#E1[field]`.

It is held as an ordinary `Plan`, so that it is drawn, approved and edited like one: a step's `agent` is the tool, and
its `task` is the arguments as JSON.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from troupeflow.engine.dag import structural_fault
from troupeflow.nodes.agent.agent_tool import AgentTool
from troupeflow.nodes.agent.outcomes import DONE
from troupeflow.nodes.planning.plan_reading import MOST_STEPS, last_plan, needs_of
from troupeflow.state.errors import PlanError, StepError
from troupeflow.state.plan import Plan, PlanStep
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text

# The look-ahead keeps colours such as #E1E1E1 out.
_REFERENCE = re.compile(r"#[Ee](\d{1,3})(?![0-9A-Za-z])((?:\[[^\[\]]+\])*)")
# As in `#E1.city`, `${E1.city}`, `{{#E1}}` and `E1[city]`.
_IN_ANOTHER_FORM = re.compile(r"(?:\$?\{+ ?)?#?(E\d{1,3})((?:\.\w+|\[[^\[\]]+\])*)(?: ?\}+)?")
_INSIDE_A_TEXT = re.compile(r"(?:\$\{|\{\{) ?#?E\d+[^{}]*\}+|(?<![#0-9A-Za-z_])E\d+(?:\[[^\[\]]+\])+")
_WITH_WHAT_FOLLOWS = re.compile(rf"{_REFERENCE.pattern}((?:\.[A-Za-z_]\w*|\[\d+\])*)", re.ASCII)
_FIELD = re.compile(r"\[['\"]?(.*?)['\"]?\]")
_A_FILE = re.compile(r"\.(?:txt|md|csv|json|pdf|png|jpg|html|xlsx|docx|py|com)$")
_ID = re.compile(r"#?[Ee]?(\d{1,3})")


class Call(BaseModel):
    id: str
    tool: str
    args: dict[str, Any]


class Calls(BaseModel):
    """What the planner answers."""

    steps: list[Call]


def read_calls(answer: Any, tools: Mapping[str, AgentTool]) -> Plan:
    """From a reply's text, data or a `Plan`. Raises `PlanError` with the exact fault."""
    if (items := last_plan(answer, _calls_in)) is None:
        raise PlanError('it holds no complete JSON object with a list of "steps", each with "id", "tool" and "args"')
    if len(items) > MOST_STEPS:
        raise PlanError(f"the plan has {len(items)} calls, and the most is {MOST_STEPS}")
    plan = Plan(steps=[_call(item, number, tools) for number, item in enumerate(items, 1)])
    ids = [step.id for step in plan.steps]
    if repeated := next((name for name in ids if ids.count(name) > 1), None):
        raise PlanError(f"{ids.count(repeated)} calls have the id '{repeated}', and each needs its own")
    if fault := structural_fault(needs_of(plan)):
        raise PlanError(fault)
    return plan


def arguments_for(planned: str, tool: AgentTool, results: Mapping[str, Any]) -> dict[str, Any]:
    """A reference that is a whole value keeps the result's type, unless the tool takes text there."""

    def filled(value: Any, schema: dict[str, Any]) -> Any:
        takes_none = _takes(schema, "null")
        schema = next((each for each in schema.get("anyOf", ()) if each.get("type") == _kind_of(value)), schema)
        if isinstance(value, list):
            return [filled(item, schema.get("items") or {}) for item in value]
        if isinstance(value, dict):
            return {key: filled(item, schema.get("properties", {}).get(key, {})) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if whole := _REFERENCE.fullmatch(value.strip()):
            meant = _looked_up(whole, results, lambda it: None if it == DONE and takes_none else _as_data(it))
            if meant is None or not _takes(schema, "string"):  # As text, `None` would pass for a real value.
                return meant
        return _WITH_WHAT_FOLLOWS.sub(lambda found: _in_a_text(found, results), value)

    arguments: dict[str, Any] = filled(json.loads(planned), tool.parameters)
    return arguments


def _calls_in(value: Any) -> list[dict[str, Any]] | None:
    items = value.get("steps") if isinstance(value, dict) else value or None
    return items if isinstance(items, list) and all(isinstance(item, dict) for item in items) else None


def _call(item: dict[str, Any], number: int, tools: Mapping[str, AgentTool]) -> PlanStep:
    name, tool = _id(item.get("id", number)), item.get("tool", item.get("agent"))
    if not isinstance(tool, str) or tool not in tools:
        raise PlanError(f"call '{name}' names the tool {tool!r}, which does not exist (tools: {', '.join(tools)})")
    arguments = _as_data(next((item[key] for key in ("args", "arguments", "task") if item.get(key) is not None), {}))
    schema = tools[tool].parameters
    takes = schema.get("properties", {})
    if not isinstance(arguments, dict):
        raise PlanError(f"the \"args\" of call '{name}' are not a JSON object ({tool} takes: {', '.join(takes)})")
    faults = [f"lacks '{key}'" for key in schema.get("required", ()) if key not in arguments]
    faults += [
        f"has the unknown '{key}'" for key in arguments if key not in takes and not schema.get("additionalProperties")
    ]
    if faults:
        raise PlanError(f"call '{name}' {' and '.join(faults)} ({tool} takes: {', '.join(takes) or 'nothing'})")
    for text in _texts(arguments):
        for written in [text.strip(), *_miswritten_in(text, name)]:
            found = _IN_ANOTHER_FORM.fullmatch(written)
            if found and written != found[1] and not _REFERENCE.fullmatch(written) and not _A_FILE.search(written):
                meant = "#" + found[1] + re.sub(r"\.(\w+)", r"[\1]", found[2])
                raise PlanError(f"call '{name}' has the argument {text!r}. To use another call's result, write {meant}")
    after = item.get("needs") or []
    needs = [_id(found[1]) for text in _texts(arguments) for found in _REFERENCE.finditer(text)]
    needs += map(_id, after if isinstance(after, list) else [after])
    return PlanStep(id=name, task=as_text(arguments), needs=list(dict.fromkeys(needs)), agent=tool)


def _miswritten_in(text: str, call: str) -> Iterator[str]:
    """What looks like an earlier call's result, unless it is a variable of the code in `text`."""
    for written in _INSIDE_A_TEXT.findall(text):
        [number, *_] = re.findall(r"\d+", written)
        is_a_variable = re.search(rf"E{number} ?=", text) or (written == f"${{E{number}}}" and "#E" in text)
        if int(number) < int(call[1:]) and not is_a_variable:
            yield written


def _id(value: Any) -> str:
    if not (found := _ID.fullmatch(str(value).strip())):
        raise PlanError(f"{shorten(repr(value), 60)} is not a call's id, which is E1, E2 and so on")
    return f"E{int(found[1])}"


def _kind_of(value: Any) -> str:
    return "array" if isinstance(value, list) else "object" if isinstance(value, dict) else "string"


def _takes(schema: dict[str, Any], kind: str) -> bool:
    return any(each.get("type") == kind for each in (schema, *schema.get("anyOf", ())))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _as_data(value: Any) -> Any:
    try:
        data = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
    # A text such as "1.10" only looks like a number.
    return data if isinstance(data, list | dict) or as_text(data) == value else value


def _in_a_text(reference: re.Match[str], results: Mapping[str, Any]) -> str:
    """In "#E1.city today" a field follows the dot, and in "#E1.wav" none does. Only the result can tell."""
    value, rest = _looked_up(reference, results, as_text), reference[3]
    while rest and isinstance(_as_data(value), list | dict):
        [first, *_] = re.findall(r"\.\w+|\[\d+\]", rest)
        value, rest = _part_of(value, [first.strip(".[]")], reference[0]), rest.removeprefix(first)
    return as_text(value) + rest


def _looked_up(reference: re.Match[str], results: Mapping[str, Any], whole: Callable[[Any], Any]) -> Any:
    result, fields = results[_id(reference[1])], _FIELD.findall(reference[2])
    return _part_of(result, fields, reference[0]) if fields else whole(result)


def _part_of(result: Any, fields: list[str], written: str) -> Any:
    value = _as_data(result)
    try:
        for field in fields:
            if not isinstance(value, list | dict):
                raise KeyError(field)
            value = value[int(field)] if isinstance(value, list) else value[field]
    except (LookupError, ValueError):
        raise StepError(f"{written} is not in that result, which is: {shorten(as_text(result), 200)}") from None
    return value
