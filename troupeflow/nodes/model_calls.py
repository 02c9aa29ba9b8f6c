"""A step's model calls: recorded so that none repeats, counted, streamed, and asked again when unreadable."""

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from pydantic import BaseModel

from troupeflow.engine.step import Step
from troupeflow.models.call import Reply, call_model
from troupeflow.models.endings import is_paused
from troupeflow.models.fallbacks import Binding, first_answer
from troupeflow.models.names import ModelSpec
from troupeflow.models.thinking import answer_in
from troupeflow.nodes.transcript import Transcript
from troupeflow.state.errors import ModelError, OutputError
from troupeflow.state.messages import dump_message, load_message
from troupeflow.state.turns import without_earlier_turns
from troupeflow.state.usage import Usage
from troupeflow.state.values import well_formed

T = TypeVar("T")

TRIES = 3
ASK_AGAIN = "That reply cannot be used: {fault}\nReply again, whole, with this put right."
CUT_OFF = "it was cut off at the model's output limit"
_MOST_PAUSES = 8
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# How each family of models writes a call. A server that fails to read one passes it on as text.
_MARKUP = re.compile(
    r"<(\w+:)?(tool_calls?|tool_use|function_calls?)>\s*([{<\[]|[\w.-]+\s*[<({]|\Z)|<function=|<invoke name="
    r"|<[｜|]+\s*(DSML|tool[▁_]call|python_tag)|\[TOOL_CALLS]|to=functions\."
)
_ABOUT_MARKUP = re.compile(r"tool_call|function_call|DSML|<function=|<invoke|markup", re.I)
_CALL_AS_JSON = re.compile(r'\s*(?:```\w*\s*)?\[?\s*{\s*"name":\s*"([^"]+)",\s*"(?:arguments|parameters)":')


class _Tokens:
    """Announces a reply's tokens. When another try takes over in mid-reply, what was announced is not repeated."""

    def __init__(self, step: Step, is_output: bool) -> None:
        self._step, self.is_output = step, is_output
        self._announced: list[str] = []
        self._earlier = self._held = ""

    def start_again(self) -> None:
        self._earlier, self._held = "".join(self._announced), ""

    def add(self, text: str) -> None:
        if self._earlier:
            self._held += text
            if not self._earlier.startswith(self._held):
                self.finish()
        else:
            self._announced.append(text)
            self._step.journal.token(self._step.path, well_formed(text), self.is_output)

    def finish(self) -> None:
        earlier, held, self._earlier, self._held = self._earlier, self._held, "", ""
        if not held.startswith(earlier):
            # Readers of tokens start again at this event. It uses up none of the step's retries.
            fault = ModelError("a reply broke off, and another takes its place", step=self._step.path, passing=True)
            about = {"attempt": self._step.trace.attempt, "feedback": "", "wait": 0, "fresh": False, "discard": False}
            self._step.record("step_retried", error=fault.fault().model_dump(), **about)
            self._announced, earlier = [], ""
        if rest := held[len(earlier) :]:
            self.add(rest)


async def ask(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    *,
    tools: Sequence[dict[str, Any]] = (),
    schema: type[BaseModel] | None = None,
    final: bool = False,
) -> Reply:
    """A reply that calls tools or, if some are on offer, answers. `final` says that its text is the step's value."""
    tokens = _Tokens(step, final and step.final)
    for tries_left in reversed(range(TRIES)):
        reply = await _to_its_end(step, model, messages, tools, schema, tokens)
        if not (reply.message.tool_calls or reply.message.invalid_tool_calls):
            reply.message = answer_in(reply.message)
        if not (fault := _instead_of_a_call(reply, tools, messages)):
            return reply
        if not tries_left:
            raise gave_up(OutputError(fault), str(reply.message.text), OutputError)
        messages = _with_fault(messages, reply.message, fault)
        tokens = tokens if final else _Tokens(step, False)
        await step.journal.flush()
    raise AssertionError("the last try returns or raises")


def _instead_of_a_call(reply: Reply, tools: Sequence[dict[str, Any]], messages: Sequence[BaseMessage]) -> str | None:
    """The fault of a reply that may have been meant as a tool call. Asked again without tools, a model would guess."""
    if tools and reply.cut_off:
        return CUT_OFF + ", so make it shorter"
    if reply.message.tool_calls or reply.message.invalid_tool_calls:
        return None
    text = str(reply.message.text)
    if tools and not text.strip():
        return "it was empty"
    if tools or any(isinstance(message, ToolMessage) for message in messages):
        as_json = _CALL_AS_JSON.match(text)
        is_call = _MARKUP.search(_CODE.sub("", text)) or (
            as_json and any(tool["function"]["name"] == as_json[1] for tool in tools)
        )
    else:  # Here markup may be the very thing that was asked for.
        asked = (message.text for message in messages if not isinstance(message, AIMessage))
        is_call = _MARKUP.match(text.lstrip()) and not any(map(_ABOUT_MARKUP.search, asked))
    if is_call:
        return "it has a tool call written as text, and no tool ran" + ("" if tools else "; answer without tools")
    return None


async def _to_its_end(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    tools: Sequence[dict[str, Any]],
    schema: type[BaseModel] | None,
    tokens: _Tokens,
) -> Reply:
    """A provider that pauses a long turn is sent what it has said so far, and goes on."""
    reply = await _recorded(step, model, messages, tools, schema, tokens)
    for _ in range(_MOST_PAUSES):
        if not is_paused(start := reply.message) or start.tool_calls:
            return reply
        await step.journal.flush()
        reply = await _recorded(step, model, [*messages, start], tools, schema, _Tokens(step, tokens.is_output))
        first, rest = start.content, reply.message.content
        is_text = isinstance(first, str) and isinstance(rest, str)
        reply.message.content = f"{first}{rest}" if is_text else [*_parts(first), *_parts(rest)]
    if is_paused(reply.message):
        cause = f"model '{reply.model}' still ended with pause_turn after it was continued {_MOST_PAUSES} times"
        raise ModelError(cause, "Give it less to do.")
    return reply


def _parts(content: str | list[Any]) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


async def _recorded(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    tools: Sequence[dict[str, Any]],
    schema: type[BaseModel] | None,
    tokens: _Tokens,
) -> Reply:
    journal, meter = step.journal, step.execution.meter
    sent, call = step.shared(Transcript).of(messages, bool(tools))
    if call not in step.trace.calls:

        async def call_one(chat_model: BaseChatModel, binding: Binding) -> Reply:
            tokens.start_again()
            listener = tokens.add if journal.wants_tokens else None
            async with meter.admit() if meter else contextlib.nullcontext():
                shared = _shared_start(step.trace.messages, kept := without_earlier_turns(messages, sent))
                step.record("sent", at=shared, messages=kept[shared:])
                reply = await call_model(
                    chat_model, messages, tools=tools, schema=schema, on_token=listener, binding=binding
                )
                if meter:
                    meter.count(reply.model, reply.usage)
            tokens.finish()
            return reply

        reply = await first_answer(model, call_one, Binding())
        about = {"usage": dict(reply.usage), "model": reply.model, "cut_off": reply.cut_off}
        step.record("reply", call=call, message=dump_message(reply.message), **about)
    # Always from the record, so that the first pass and a replay go on from the very same message.
    record = step.trace.calls[call]
    message = cast(AIMessage, load_message(record["message"]))
    return Reply(message=message, usage=Usage(**record["usage"]), model=record["model"], cut_off=record["cut_off"])


async def read_or_ask_again(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    reply: Reply,
    read: Callable[[str], T],
    schema: type[BaseModel] | None,
    error_kind: type[OutputError] = OutputError,
) -> T:
    """`read` of the reply's text. Its `OutputError` goes back to the model, twice at most."""
    for tries_left in reversed(range(TRIES)):
        text = str(reply.message.text)
        try:
            if reply.cut_off:
                raise error_kind(CUT_OFF + ", so make it shorter")
            if not text.strip():
                raise error_kind("it was empty")
            return read(text)
        except OutputError as error:
            if not tries_left:
                raise gave_up(error, text, error_kind) from error
            messages = _with_fault(messages, reply.message, error.cause)
        await step.journal.flush()
        reply = await ask(step, model, messages, schema=schema)
    raise AssertionError("the last try returns or raises")


def gave_up(error: OutputError, reply: Any, error_kind: type[OutputError]) -> OutputError:
    remedy = "Raise the model's output limit." if CUT_OFF in error.cause else "Try another model or a clearer prompt."
    failure = error_kind(f"no usable reply in {TRIES} tries; of the last, {error.cause}", remedy)
    failure.reply = reply
    return failure


def _with_fault(messages: Sequence[BaseMessage], reply: AIMessage, fault: str) -> list[BaseMessage]:
    kept = {name: it for name, it in reply.additional_kwargs.items() if name.startswith(("reasoning", "provider_"))}
    echo = AIMessage(str(reply.text) if reply.text.strip() else "(nothing)", additional_kwargs=kept)
    return [*messages, echo, HumanMessage(ASK_AGAIN.format(fault=fault))]


def _shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    if old == new[: len(old)]:
        return len(old)
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (before, after) in pairs if before != after), min(len(old), len(new)))
