"""Finds a tool call that a model wrote as text, which a server passes on when it fails to read the call."""

import difflib
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from troupeflow.models.objects import read_json
from troupeflow.models.thinking import CALL_IN_THINKING
from troupeflow.models.tool_names import alias, quotes_an_earlier_call

_FENCE = re.compile(r"```(?:[\w-]*\n)?(.*?)(?:```|\Z)", re.DOTALL)
_INLINE_CODE = re.compile(r"`[^`\n]*`")
# The tags of each family of models, which give a call away even if it is too broken to name a tool.
_MARKUP = re.compile(
    r"<(\w+:)?(tool_calls?|tool_use|function_calls?)( \w+=[^<>]*)?>\s*([{<\[]|[\w.-]+\s*[<({]|\Z)"
    r"|<[｜|]+\s*(DSML|tool[▁_]call|python_tag)|\[TOOL_CALLS?]|to=functions\.|\bfunctions\.[\w-]+:\d+\s*{"
    r"|<\|open\|>tool|</arg_key>\s*<arg_value>|</parameter>\s*</(function|invoke)>|\[Calling tool:"
    r"|<function=|<invoke name=|\[Called [\w-]+ with parameters:"
)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input", "tool_input")
_WRAPPER_KEYS = ("function", "function_call", "functionCall", "tool_call", "tool_calls", "tool_use", "tool_uses")
_ABOUT_MARKUP = re.compile(r"tool_call|function_call|DSML|<function=|<invoke|markup", re.I)
# A task asks to see a call if one sentence has words of the first kind and a tool's name, or of the other two kinds.
_AN_EXAMPLE = re.compile(r"example|sample|syntax|snippet|looks? like|would (send|pass|use|write)|示例|例子|语法", re.I)
_A_CALL = re.compile(r"\b(a|the|tool|function|to|I|you|that|which) (\w+ )?(calls?|invokes?)\b|invocation|调用", re.I)
_A_FORM = re.compile(r"json|xml|\b(code|python|script|format|show|write|how|example)\b|格式|代码|如何|怎么", re.I)
# A call between people, unless the sentence also has a word of programming.
_A_CONVERSATION = re.compile(
    r"\b(customer|client|sales|support|phone|video|conference|earnings|team) calls?\b|\bcalls? (me|us|him|her)\b"
    r"|\b(summary|transcript|notes|recap|minutes) (of|from|on) (a|the) (\w+ )?calls?\b",
    re.I,
)
_PROGRAMMING = re.compile(r"json|xml|\b(code|python|api|tool|function)", re.I)
# "Call it and answer in JSON" asks for a call to be made. In "make it a function call", the call may be the answer.
_FORM_OF_THE_ANSWER = re.compile(
    r"\b(answer|reply|respond|results?) (only )?(in|as|with) ((json|xml)( format)?|(this|the following) format)"
    r"|[用以按]照? ?((json|xml) ?(格式)?|(以下|如下)格式)(返回|回答|回复|汇报|输出结果)",
    re.I,
)
_CALL_AS_A_THING = re.compile(r"(tool|function|the|which) call|invocation|(工具|函数)调用|调用[^，,]{0,66}的", re.I)
_ASKS_FOR_DATA = re.compile(r"json|\b(object|dict|key|field|format|argument|parameter)|对象|字段|格式|参数", re.I)
_START_OF_A_CALL = re.compile(
    r'\s*\[?\s*{\s*(?:"type":\s*"function",\s*)?"name":\s*"([\w.-]{1,80})",\s*("arguments"|"parameters"):\s*"?{'
)
_MORE_THAN_A_CALL = re.compile(r'"(description|properties)":|}\s*\w[^}]*\Z')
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
    name = name or _faulty_call(text, [tool["function"]["name"] for tool in tools], messages)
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
            rest = sentence if _CALL_AS_A_THING.search(sentence) else _FORM_OF_THE_ANSWER.sub(" ", sentence)
            is_technical = _PROGRAMMING.search(sentence) or (name and name in sentence)
            has_a_call = _A_CALL.search(sentence if is_technical else _A_CONVERSATION.sub(" ", sentence))
            if is_example or _ABOUT_MARKUP.search(sentence) or (has_a_call and _A_FORM.search(rest)):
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
    last = _call_at_the_end(_prose(text).rstrip(), names, parameters, has_run)
    if last and not quotes_an_earlier_call(last, messages):
        return True
    if not has_run and _is_flat_call(text, names, parameters, "\n".join(_asked(messages))):
        return True
    shape, pieces = _shape_of_call(names, parameters), _FENCE.split(text.strip())
    for place, piece in enumerate(pieces):
        if place % 2:  # In a block of code, a call counts only if it comes first, and is not given as an example.
            if _SHOWN.search(pieces[place - 1].strip().rpartition("\n")[2]):
                continue
            found, as_json = shape.match(piece.strip()), piece if piece.lstrip().startswith(("{", "[", "<")) else ""
        else:
            found, as_json = shape.search(piece), _INLINE_CODE.sub("", piece)
        keys = [key for value in read_json(as_json) for key in _argument_keys(value, names)]
        # A prompt that quotes the key, as the schema of an `output=` does, asks for such JSON.
        if found or any(all(f'"{key}"' not in words for words in _asked(messages)) for key in keys):
            return True
    return False


def _faulty_call(text: str, names: list[str], messages: Sequence[BaseMessage]) -> str | None:
    """The tool that is meant by a reply that is only a call, with broken JSON or a slightly wrong name."""
    found = _START_OF_A_CALL.match(text)
    if not found or _MORE_THAN_A_CALL.search(text) or quotes_an_earlier_call(text, messages):
        return None
    written, prompt = found[1], "\n".join(_asked(messages))
    if found[2] in prompt or (written not in names and _ASKS_FOR_DATA.search(prompt)):
        return None
    return next((it for it in names if difflib.SequenceMatcher(None, it.lower(), written.lower()).ratio() > 0.7), None)


def _is_flat_call(text: str, names: set[str], parameters: list[str], prompt: str) -> bool:
    """Bare JSON with the arguments beside the name. A decision looks the same, so it must come unasked."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    if not isinstance(value, dict) or _ASKS_FOR_DATA.search(prompt):
        return False
    named = {key for key in ("name", "tool") if str(value.get(key)) in names and key not in prompt.lower()}
    others = value.keys() - {*named, "type", "id"}
    return bool(named and others) and others <= {*parameters}


def _call_at_the_end(text: str, names: set[str], parameters: list[str], has_run: bool) -> str:
    """On the line of its preamble. Inside a sentence, it may only be explained, or reported if the tool has run."""
    name, argument = _any_of(names), rf"""\s*["']?{_any_of(parameters)}["']? ?[:=]"""
    start = r"(?:[。！？]|[.!?] )"
    if text.endswith(")"):
        found = re.search(rf"{start}{name}\({{?{argument}", text)
    else:
        start = rf"(?:{start}|[a-z][.:])" if has_run else r"(?<![A-Za-z0-9_])"
        found = re.search(rf"{start}{name}{{(?:}}|{argument})", text)
    return text[found.start() :] if found and text.endswith((")", "}", ">")) else ""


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


def _argument_keys(value: Any, names: set[str]) -> list[str]:
    """The keys under which JSON holds the arguments of a call. With a description, it only describes the tool."""
    if isinstance(value, list):
        return [key for item in value for key in _argument_keys(item, names)]
    if not isinstance(value, dict) or "description" in value:
        return []
    if any(str(value.get(key)).removeprefix("functions.") in names for key in _NAME_KEYS):
        return [key for key in _ARGUMENT_KEYS if key in value]
    return _argument_keys([value[key] for key in _WRAPPER_KEYS if key in value], names)
