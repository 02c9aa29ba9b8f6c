"""A tool's arguments: how they are described to a model, and how what it sends is read."""

import contextlib
import copy
import graphlib
import json
import re
import warnings
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ValidationError
from pydantic.v1 import ValidationError as ValidationErrorV1

from troupeflow.state.errors import StepError, faults_of, schema_faults

Schema = dict[str, Any]

INVALID = (ValidationError, ValidationErrorV1)
_WRAPPERS = ("arguments", "input", "parameters")
_OPENINGS = {"patternProperties", "anyOf", "oneOf", "allOf"}  # These may allow more than `properties` names.
_REFERENCE = re.compile(r'"\$ref": "#(?:"|/(?:\$defs|definitions)/([^"/]+))')


class WrongArguments(StepError):
    """The tool has not run, and would not on another try."""

    def __init__(self, faults: str, names: Any) -> None:
        super().__init__(f"wrong arguments ({faults})", f"It takes: {', '.join(names) or 'none'}.")


def parameters_of(described: BaseTool | type[BaseModel]) -> Schema:
    """As LangChain gives them, except that it would describe a recursive type down to an empty `{}`."""
    schema: Any = described.tool_call_schema if isinstance(described, BaseTool) else described
    flat: Schema = convert_to_openai_tool(described)["function"].get("parameters", {})
    whole = schema if isinstance(schema, dict) else getattr(schema, "model_json_schema", None) or schema.schema
    whole = whole() if callable(whole) else whole
    named = whole.get("$defs", {}) | whole.get("definitions", {})
    parts = named | {"": whole | {"$defs": None, "definitions": None}}
    try:
        graphlib.TopologicalSorter({name: _REFERENCE.findall(json.dumps(it)) for name, it in parts.items()}).prepare()
    except graphlib.CycleError:
        return {key: part for key, part in whole.items() if key not in ("title", "description")}
    return flat


def validated(model: Any, parameters: Schema, arguments: Any) -> dict[str, Any]:
    """With their types and defaults. `model` is a Pydantic class, or else `parameters` decides."""
    names = parameters.get("properties", {})
    if not isinstance(arguments, dict):
        raise WrongArguments("they are not a JSON object", names)
    if model is None or isinstance(model, dict):
        if faults := schema_faults(parameters, arguments):
            raise WrongArguments(faults, names)
        return {
            name: it["default"] for name, it in names.items() if isinstance(it, dict) and "default" in it
        } | arguments
    is_current = issubclass(model, BaseModel)
    known = {*names, *(model.model_fields if is_current else ())}
    found = [f"{name}: there is no such argument" for name in arguments if name not in known]
    try:
        valid = model.model_validate(arguments) if is_current else model.parse_obj(arguments)
    except INVALID as error:
        found.append(faults_of(error.errors()))
    if found:
        raise WrongArguments("; ".join(found), names)
    return dict(valid)


def check_dropped(tool: BaseTool, parameters: Schema, arguments: dict[str, Any]) -> None:
    """LangChain or an MCP server drops an unknown argument, and uses a default."""
    names = parameters.get("properties", {})
    unknown = [key for key, it in arguments.items() if key not in names and it not in (None, "", [], {})]
    unset = [name for name in names if name not in arguments]
    if not (tool.args_schema and unknown and unset) or not _ignores(tool.args_schema, parameters, arguments, unknown):
        return
    # Some servers put them all under one key.
    if len(unset) == len(names) and (wrapper := next((key for key in unknown if key in _WRAPPERS), None)):
        raise WrongArguments(f"{wrapper}: there is no such argument", names)
    # An overridden method, or the server behind a JSON schema, may read them after all.
    homes = [getattr(type(tool), name).__module__ for name in ("invoke", "ainvoke", "run", "arun")]
    if all(it.startswith("langchain_core.") for it in homes) and not isinstance(tool.args_schema, dict):
        warnings.warn(
            f"The model gave the tool '{tool.name}' the unknown argument {', '.join(unknown)}, which is ignored, and "
            f"left out {', '.join(unset)}. To refuse such calls, give the tool an args_schema with extra='forbid'.",
            stacklevel=1,
        )


def _ignores(model: Any, parameters: Schema, arguments: dict[str, Any], keys: list[str]) -> bool:
    """Read from the class, since a trial would run the user's validators and default factories once more."""
    if isinstance(model, dict):
        return parameters.get("additionalProperties", False) is False and _OPENINGS.isdisjoint(parameters)
    if not issubclass(model, BaseModel):
        is_plain = model.__config__.extra == "ignore" and not model.__pre_root_validators__
        names = {name: it.alias for name, it in model.__fields__.items()}
    elif _reads_whole_calls(model):  # It may unwrap them. With no known argument, a trial shows that.
        is_unknown = arguments.keys().isdisjoint(parameters["properties"])
        with contextlib.suppress(Exception):
            return is_unknown and not model.model_validate(copy.deepcopy(arguments)).model_fields_set
        return False
    else:
        is_plain = model.model_config.get("extra") in (None, "ignore")
        names = {name: it.validation_alias for name, it in model.model_fields.items()}
    is_complete = arguments.keys() >= {*parameters.get("required", ())}  # Or else the tool refuses the call itself.
    return is_plain and is_complete and not any(repr(key) in repr(names) for key in keys)


def _reads_whole_calls(model: type[BaseModel]) -> bool:
    known = model.__pydantic_decorators__
    modes = {it.info.mode for group in (known.model_validators, known.root_validators) for it in group.values()}
    return model.__pydantic_custom_init__ or bool(modes - {"after"})


def decoded(value: Any, schema: Any, root: Schema) -> Any:
    """Some models write a list or an object as JSON inside a string. Where text is allowed, it stays text."""
    choices = _choices(schema, root)
    if isinstance(value, str) and choices and all(_refuses_text(choice) for choice in choices):
        with contextlib.suppress(ValueError, RecursionError):
            inner = json.loads(value)
            value = inner if inner is None or isinstance(inner, list | dict) else value
    if isinstance(value, list):
        items = {"anyOf": [choice.get("items", {}) for choice in choices if _allows(choice, "array")]}
        return [decoded(item, items, root) for item in value]
    if isinstance(value, dict):
        objects = [choice for choice in choices if _allows(choice, "object")]
        return {key: decoded(it, {"anyOf": [_field(each, key) for each in objects]}, root) for key, it in value.items()}
    return value


def _choices(schema: Any, root: Schema, depth: int = 0) -> list[Schema]:
    """The plain schemas of which a value must meet one."""
    if not isinstance(schema, dict) or depth > 8:
        return [{}]
    if "$ref" in schema:
        named = root.get("$defs", {}) | root.get("definitions", {}) | {"#": root}
        return _choices(named.get(schema["$ref"].rpartition("/")[2]), root, depth + 1)
    if (several := schema.get("anyOf", schema.get("oneOf", schema.get("allOf")))) is not None:
        return [choice for each in several for choice in _choices(each, root, depth + 1)]
    return [schema]


def _allows(schema: Schema, kind: str) -> bool:
    return kind in schema.get("type", kind)


def _refuses_text(schema: Schema) -> bool:
    return not _allows(schema, "string")


def _field(schema: Schema, key: str) -> Any:
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))
