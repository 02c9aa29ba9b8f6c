"""Asks for a Pydantic object in words, and reads it out of the reply."""

import json
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from troupeflow.models.loose_json import find_json, has_a_key
from troupeflow.state.errors import OutputError

T = TypeVar("T", bound=BaseModel)

_FAULTS_SHOWN = 5
_FORMATS = {
    "date": "2025-01-31",
    "date-time": "2025-01-31T09:00:00Z",
    "time": "09:00:00",
    "duration": "PT1H",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def _joined(said: Any) -> Any:
    return "; ".join(map(str, said)) if isinstance(said, list) else "" if said is None else said


LooseText = Annotated[str, BeforeValidator(_joined)]
"""A remark of a model's, which may come as a list of points, or as null."""


def read_json(text: str) -> list[Any]:
    """The complete top-level objects and arrays in a reply. One that is cut off gives nothing, nor do its parts."""
    return find_json(text).values


def read_object(text: str, schema: type[T]) -> T:
    """The one `schema` in a reply. An `OutputError`'s cause is the fault, worded to be shown to the model."""
    found = find_json(text)
    answers: list[T] = []
    faults, last_end = [], 0
    # Lists come first, so that a citation such as [1] never hides the fault of the object meant.
    for value, end in sorted(zip(found.values, found.ends, strict=True), key=lambda each: isinstance(each[0], dict)):
        try:
            answer = _validate(value, schema)
        except OutputError as error:
            faults.append(error.cause)
        else:
            last_end = max(last_end, end)
            if answer not in answers:
                answers.append(answer)
    if found.cut_off:
        fault = "the JSON stops before its closing bracket: it is cut off, or a quote or bracket is unmatched"
    elif len(answers) == 1 and not has_a_key(text[last_end:], _keys_of(schema)):
        return answers[0]
    elif len(answers) == 1:  # It is a draft, or a bracket closed it too early.
        fault = "more of the answer follows its closing bracket, in JSON that is broken or does not fit"
    elif answers:
        fault = f"the reply holds {len(answers)} different JSON answers where one is expected"
    elif found.faults:
        fault = f"the JSON is not valid: {found.faults[-1]}"
    elif faults:
        fault = faults[-1]
    else:
        fault = "the reply holds no JSON object" if text.strip() else "the reply is empty"
    refusal = OutputError(fault)
    refusal.reply = text
    raise refusal


@lru_cache(maxsize=256)
def describe(schema: type[BaseModel]) -> str:
    """Prompt text that asks for one `schema`."""
    return (
        "Reply with one JSON value and nothing else. It must fit this JSON Schema:\n"
        f"{json.dumps(json_schema(schema), ensure_ascii=False)}\n"
        "Write an answer, not the schema. This example shows the shape; put your own values in it:\n"
        f"{json.dumps(_example_of(schema), ensure_ascii=False)}"
    )


@lru_cache(maxsize=256)
def json_schema(schema: type[BaseModel]) -> dict[str, Any]:
    return schema.model_json_schema()


def shape_of(schema: type[BaseModel]) -> dict[str, Any]:
    """The top level of the JSON Schema, which for a recursive class is behind a reference."""
    root = json_schema(schema)
    return _followed(root, root)


def _keys_of(schema: type[BaseModel]) -> list[str]:
    root = json_schema(schema)
    return [key for shape in (root, *root.get("$defs", {}).values()) for key in shape.get("properties", ())]


def _validate(value: Any, schema: type[T]) -> T:
    fields = shape_of(schema).get("properties", {})
    if isinstance(value, dict) and _is_schema(value, fields):
        raise OutputError("the reply repeats the JSON Schema; write an answer that fits it")
    if value == _example_of(schema) and '"<' in json.dumps(value):
        raise OutputError("the reply repeats the example; put your own values in it")
    try:
        # As JSON, so that strict classes take dates, tuples and enums in the only form a model can write.
        answer = schema.model_validate_json(json.dumps(value))
    except ValidationError as error:
        raise OutputError(_explain(error)) from None
    if value and fields and not answer.model_fields_set:
        raise OutputError(f"the JSON has none of the expected fields ({', '.join(fields)})")
    return answer


def _is_schema(value: dict[str, Any], fields: dict[str, Any]) -> bool:
    if any(keyword in value and keyword not in fields for keyword in ("$defs", "$schema", "$ref")):
        return True
    if isinstance(value.get("properties"), dict) and value.get("type") == "object":
        return "properties" not in fields or value["properties"] == fields
    return bool(fields) and value == fields


def _explain(error: ValidationError) -> str:
    faults = []
    for fault in error.errors(include_url=False)[:_FAULTS_SHOWN]:
        where = ".".join(map(str, fault["loc"])) or "the JSON"
        given = (
            ""
            if fault["type"] == "missing"
            else f" (got {json.dumps(fault['input'], ensure_ascii=False, default=str)[:60]})"
        )
        faults.append(f"{where}: {fault['msg'].removeprefix('Value error, ')}{given}")
    more = error.error_count() - len(faults)
    return "; ".join(faults) + (f"; and {more} more" if more else "")


@lru_cache(maxsize=256)
def _example_of(schema: type[BaseModel]) -> Any:
    root = json_schema(schema)
    return _example(root, root, "text", ())


def _followed(node: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    target: dict[str, Any] = root["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    return target


def _example(node: Any, root: dict[str, Any], name: str, inside: tuple[str, ...]) -> Any:
    """A value of the right shape. `inside` holds the references being filled, where recursion ends in `None`."""
    if not isinstance(node, dict):
        return f"<{name}>"
    if choices := node.get("examples") or node.get("enum"):
        return choices[0]
    if "const" in node:
        return node["const"]
    if reference := node.get("$ref"):
        return None if reference in inside else _example(_followed(node, root), root, name, (*inside, reference))
    if options := node.get("anyOf") or node.get("oneOf"):
        return _example(options[0], root, name, inside)
    match node.get("type"):
        case "object" if "properties" in node:
            return {key: _example(part, root, key, inside) for key, part in node["properties"].items()}
        case "object":
            return {"<key>": _example(node.get("additionalProperties"), root, "value", inside)}
        case "array" if "prefixItems" in node:
            return [_example(part, root, name, inside) for part in node["prefixItems"]]
        case "array":
            item = _example(node.get("items"), root, name, inside)
            return [] if item is None else [item] * max(node.get("minItems", 1), 1)
        case "integer" | "number":
            return _number_within(node)
        case "boolean":
            return True
        case "null":
            return None
    return _FORMATS.get(node.get("format", ""), f"<{name}>")


def _number_within(node: dict[str, Any]) -> float:
    step = 1 if node["type"] == "integer" else 0.01
    lowest = node.get("minimum", node.get("exclusiveMinimum", float("-inf")) + step)
    highest = node.get("maximum", node.get("exclusiveMaximum", float("inf")) - step)
    number: float = min(max(1, lowest), highest)
    return number
