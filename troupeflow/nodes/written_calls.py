"""Finds a tool call that a model wrote as text, which a server passes on when it fails to read the call."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from troupeflow.models.objects import read_json
from troupeflow.models.thinking import CALL_IN_THINKING
from troupeflow.models.tool_names import alias

_FENCE = re.compile(r"```(?:[\w-]*\n)?(.*?)(?:```|\Z)", re.DOTALL)
_INLINE_CODE = re.compile(r"`[^`\n]*`")
# The tags of each family of models, which give a call away even if it is too broken to name a tool.
_MARKUP = re.compile(
    r"<(\w+:)?(tool_calls?|tool_use|function_calls?)( \w+=[^<>]*)?>\s*([{<\[]|[\w.-]+\s*[<({]|\Z)"
    r"|<[｜|]+\s*(DSML|tool[▁_]call|python_tag)|\[TOOL_CALLS?]|to=functions\.|\bfunctions\.[\w-]+:\d+\s*{"
    r"|<\|open\|>tool|</arg_key>\s*<arg_value>|</parameter>\s*</(function|invoke)>|\[Calling tool:"
    r"|<function=|<invoke name="
)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input", "tool_input")
_WRAPPER_KEYS = ("function", "function_call", "functionCall", "tool_call", "tool_calls", "tool_use", "tool_uses")
_ABOUT_MARKUP = re.compile(r"tool_call|function_call|DSML|<function=|<invoke|markup", re.I)
# A task asks to see a call if one sentence has a tool's name and one of these, or speaks of the form of a call.
_AN_EXAMPLE = re.compile(
    r"(?<!for )example|sample|syntax|snippet|looks? like|would (send|pass|use|write)|示例|例子|语法", re.I
)
_A_CALL = r"\b((a|the|tool|function) (\w+ )?calls?|invocation)\b"
_A_FORM = r"(json|xml|\b(code|python|script|format|show|write|how|example)\b)"
_IN_ONE_CLAUSE = r"((?!\b(and|then)\b).){0,80}"
# The order of the words counts: "call it and answer in JSON" asks for a call to be made.
_FORM_OF_A_CALL = re.compile(
    rf"{_A_FORM}{_IN_ONE_CLAUSE}({_A_CALL}|\b(to|I|you|that|which) (\w+ )?(calls?|invokes?)\b)"
    rf"|{_A_CALL}{_IN_ONE_CLAUSE}{_A_FORM}"
    r"|(如何|怎么|怎样)([用在][^，,]{1,12}|样|去|正确)?调用|(写|生成)[^，,]{0,20}(代码|脚本)[，,来去]?调用"
    r"|调用([ -~]{0,66}|[^，,]{0,8}(工具|函数|接口))时?的 ?(json|xml|python|格式|代码|脚本)"
    r"|(写出|给出|展示)[^，,]{0,12}调用$|调用格式(?!化)",
    re.I,
)
_SHOWN = re.compile(r"like (this|so)|example|e\.g\.|syntax|you (can|could|would)|例如|示例", re.I)


def has_written_call(reply: AIMessage, tools: Sequence[dict[str, Any]], messages: Sequence[BaseMessage]) -> bool:
    """`messages` are the prompt, which may have asked for just such a text."""
    text, in_thinking = str(reply.text), tools and CALL_IN_THINKING in reply.additional_kwargs
    called = {call["name"]: call["args"] for it in messages if isinstance(it, AIMessage) for call in it.tool_calls}
    functions: dict[str, Any] = {name: {"parameters": {"properties": args}} for name, args in called.items()}
    functions |= {tool["function"]["name"]: tool["function"] for tool in tools}
    if not functions:
        return bool(_MARKUP.match(text.lstrip())) and not any(map(_ABOUT_MARKUP.search, _asked(messages)))
    name = next((name for name, it in functions.items() if _calls(text, name, it, name in called, messages)), None)
    if not (name or in_thinking or _MARKUP.search(_prose(text))):
        return False
    if not _asks_to_see_a_call(messages, name):
        return True
    warnings.warn(
        "An answer holds a tool call written as text. No tool ran: the task seems to ask for such a text.", stacklevel=1
    )
    return False


def _prose(text: str) -> str:
    return _INLINE_CODE.sub("", _FENCE.sub("", text))


def _asked(messages: Sequence[BaseMessage], kinds: Sequence[str] = ("system", "human")) -> Iterator[str]:
    return (message.text for message in messages if message.type in kinds)


def _asks_to_see_a_call(messages: Sequence[BaseMessage], name: str | None) -> bool:
    for text in _asked(messages, ["human"]):
        for sentence in re.split(r"[.?!]\s|[。？！\n]", text):
            is_example = (name or "tool") in sentence and _AN_EXAMPLE.search(sentence)
            if is_example or _ABOUT_MARKUP.search(sentence) or _FORM_OF_A_CALL.search(sentence):
                return True
    return False


def _calls(text: str, name: str, function: dict[str, Any], has_run: bool, messages: Sequence[BaseMessage]) -> bool:
    names = {name, alias(name)}
    if not any(it in text for it in names):
        return False
    # A model stops after a call. An answer that goes on may be telling of one that it has made.
    if has_run and not text.rstrip().endswith(("}", "]", ")", ">", "`")):
        return False
    if name.startswith("transfer_to_") and not has_run and _ends_with_a_transfer(text, names):
        return True
    parameters = list(function.get("parameters", {}).get("properties", ()))
    if _ends_with_a_call(_prose(text).rstrip(), names, parameters, has_run):
        return True
    shape, pieces = _shape_of_call(names, parameters), _FENCE.split(text.strip())
    for place, piece in enumerate(pieces):
        if place % 2:  # In a block of code, a call counts only if it comes first, and is not given as an example.
            if _SHOWN.search(pieces[place - 1].strip().rpartition("\n")[2]):
                continue
            found, as_json = shape.match(piece.strip()), piece if piece.lstrip().startswith(("{", "[", "<")) else ""
        else:
            found, as_json = shape.search(piece), _INLINE_CODE.sub("", piece)
        keys = {key for value in read_json(as_json) for key in _telling_keys(value, names, parameters)}
        if found or not all(_asks_for_key(key, "\n".join(_asked(messages)), has_run) for key in keys):
            return True
    return False


def _asks_for_key(key: str, prompt: str, has_run: bool) -> bool:
    """The schema of an `output=` quotes it. A name with arguments beside it may also be a decision, or a report."""
    return f'"{key}"' in prompt or (key in _NAME_KEYS and "json" in prompt.lower() and (has_run or key in prompt))


def _ends_with_a_call(text: str, names: set[str], parameters: list[str], has_run: bool) -> bool:
    """On the line of its preamble. Inside a sentence, it may only be explained, or reported if the tool has run."""
    name, argument = _any_of(names), rf"""\s*["']?{_any_of(parameters)}["']? ?[:=]"""
    start = r"(?:[。！？]|[.!?] )"
    if text.endswith(")"):
        return bool(re.search(rf"{start}{name}\({{?{argument}", text))
    start = rf"(?:{start}|[a-z][.:])" if has_run else r"(?<![A-Za-z0-9_])"
    return text.endswith(("}", ">")) and bool(re.search(rf"{start}{name}{{(?:}}|{argument})", text))


def _any_of(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, words)) or '/'})"


def _ends_with_a_transfer(text: str, names: set[str]) -> bool:
    """It needs no arguments, so its name on a line of its own is a call too."""
    name = _any_of(names)
    return bool(re.search(rf"(?m)(?:^[^\w\n]*(?:name\W+)?{name}|{name}\(.*\))\W*\Z", text))


def _shape_of_call(names: set[str], parameters: list[str]) -> re.Pattern[str]:
    name, parameter = _any_of(names), _any_of(parameters)
    opening = r"""(?:\((?:\w+ ?[=:]|["'{\[\d)]|$)|\s*{)"""
    # `re.search("a", text)` is a library's method, whatever the tool is called.
    owner = rf"(?:(?:functions?|tools?|\w*api|mcp)\.|(?:\w+\.)+(?={name}\W+{parameter}\W* ?[=:]))?"
    shapes = (
        rf"(?:\[|print\(|await )?(?:\w+: ?)*{owner}{name}{opening}(?:.*[)\]}}>,;])? *$",  # look(query="it")
        rf"""<\w+[= ](?:(?:id=[^\s<>]+ )?name=)?["']?{name}["'>]|<(?:tool_)?name>{name}<""",  # <call name="look">
        rf"<{name}(?:>\s*<| ){parameter}",  # <look><query>
        rf"Action: *{name}\s+Action Input",
    )
    return re.compile(rf"^ *(?:<[^<>\n]*>\s*){{0,4}}(?:{'|'.join(shapes)})", re.MULTILINE)


def _telling_keys(value: Any, names: set[str], parameters: list[str]) -> list[str]:
    """The keys that show JSON to be a call: that of its arguments, or that of its name if they stand beside it."""
    if isinstance(value, list):
        return [key for item in value for key in _telling_keys(item, names, parameters)]
    if not isinstance(value, dict):
        return []
    named = [key for key in _NAME_KEYS if str(value.get(key)).removeprefix("functions.") in names]
    others = value.keys() - {*named, "type", "id"}
    if named and others <= {*parameters} and not value.keys().isdisjoint({*parameters} - {*named}):
        return [key for key in _ARGUMENT_KEYS if key in value] or named
    if "description" in value:  # It only describes the tool.
        return []
    if named:
        return [key for key in _ARGUMENT_KEYS if key in value]
    return _telling_keys([value[key] for key in _WRAPPER_KEYS if key in value], names, parameters)
