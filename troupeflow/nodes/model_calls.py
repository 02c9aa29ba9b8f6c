"""A step's model calls: recorded so that none repeats, counted, streamed, and asked again when unreadable."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from troupeflow.engine.step import Step
from troupeflow.models.call import Reply, call_model
from troupeflow.models.endings import UNUSABLE, has_calls, is_paused
from troupeflow.models.fallbacks import Binding, first_answer
from troupeflow.models.names import ModelSpec
from troupeflow.models.openai_compat.extras import parts_of
from troupeflow.models.thinking import answer_in
from troupeflow.nodes.transcript import Transcript
from troupeflow.nodes.written_calls import has_written_call
from troupeflow.state.errors import ModelError, OutputError
from troupeflow.state.messages import dump_message, load_message
from troupeflow.state.text import well_formed
from troupeflow.state.turns import note_server_tools, without_earlier_turns
from troupeflow.state.usage import Usage

T = TypeVar("T")

TRIES = 3
ASK_AGAIN = UNUSABLE + "{fault}\nReply again, whole, with this put right."
CUT_OFF = "it was cut off at the model's output limit"
_WRITTEN_CALL = "it has a tool call written as text, and no tool ran"
_NO_TOOLS = "; answer without tools"
_MOST_PAUSES = 8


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


@dataclass
class Asked(Reply):
    """`output` holds the tokens of a reply that is to be the step's value, for another try to go on from."""

    output: _Tokens | None = None


async def ask(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    *,
    tools: Sequence[dict[str, Any]] = (),
    schema: type[BaseModel] | None = None,
    final: bool = False,
) -> Asked:
    """One reply. `final` says that its text is the step's value."""
    tokens = _Tokens(step, final and step.final)
    reply = await _to_its_end(step, model, messages, tools, schema, tokens, Binding())
    reply.output = tokens if final else None
    return reply


async def _to_its_end(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    tools: Sequence[dict[str, Any]],
    schema: type[BaseModel] | None,
    tokens: _Tokens,
    binding: Binding,
) -> Asked:
    """A provider that pauses a long turn is sent what it has said so far, and goes on."""
    reply = await _recorded(step, model, messages, tools, schema, tokens, binding)
    for _ in range(_MOST_PAUSES):
        if not is_paused(start := reply.message) or start.tool_calls:
            break
        await step.journal.flush()
        reply = await _recorded(
            step, model, [*messages, start], tools, schema, _Tokens(step, tokens.is_output), binding
        )
        first, rest = start.content, reply.message.content
        is_text = isinstance(first, str) and isinstance(rest, str)
        reply.message.content = f"{first}{rest}" if is_text else [*parts_of(first), *parts_of(rest)]
    if is_paused(reply.message) and not reply.message.tool_calls:
        cause = f"model '{reply.model}' still ended with pause_turn after it was continued {_MOST_PAUSES} times"
        raise ModelError(cause, "Give it less to do.")
    if not has_calls(reply.message):
        reply.message = answer_in(reply.message)
    return reply


async def _recorded(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    tools: Sequence[dict[str, Any]],
    schema: type[BaseModel] | None,
    tokens: _Tokens,
    binding: Binding,
) -> Asked:
    journal, meter = step.journal, step.execution.meter
    sent, call = step.shared(Transcript).of(messages, bool(tools))
    if tools and step.trace.calls and call not in step.trace.calls and isinstance(messages[-1], HumanMessage):
        # An older run asked again without its tools, and that call must not be repeated.
        _, without_tools = step.shared(Transcript).of(messages, False)
        call = without_tools if without_tools in step.trace.calls else call
    if call not in step.trace.calls:

        def count_unusable(name: str, usage: Usage) -> None:
            step.record("spent", usage=dict(usage), model=name)
            if meter:
                meter.count(name, usage)

        async def call_one(chat_model: BaseChatModel, binding: Binding) -> Reply:
            listener = tokens.add if journal.wants_tokens else None
            async with meter.admit() if meter else contextlib.nullcontext():
                shared = _shared_start(step.trace.messages, kept := without_earlier_turns(messages, sent))
                step.record("sent", at=shared, messages=kept[shared:])
                reply = await call_model(
                    chat_model,
                    messages,
                    tools=tools,
                    schema=schema,
                    on_token=listener,
                    on_restart=tokens.start_again,
                    on_bad_ending=count_unusable,
                    binding=binding,
                )
                if meter:
                    meter.count(reply.model, reply.usage)
            tokens.finish()
            return reply

        reply = await first_answer(model, call_one, binding)
        if step.execution.compiled:
            step.execution.reply_ids[answer_in(reply.message).text.strip()] = reply.message.id
        if not has_calls(reply.message):
            note_server_tools(reply.message, reply.model)
        about = {"usage": dict(reply.usage), "model": reply.model, "cut_off": reply.cut_off}
        about |= {"clipped": True} if reply.clipped else {}
        step.record("reply", call=call, message=dump_message(reply.message), **about)
    # Always from the record, so that the first pass and a replay go on from the very same message.
    record = step.trace.calls[call]
    message = cast(AIMessage, load_message(record["message"]))
    if clipped := record.get("clipped", False):
        step.details["clipped"] = True
    return Asked(message, Usage(**record["usage"]), record["model"], record["cut_off"], clipped)


async def read_or_ask_again(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    reply: Asked,
    read: Callable[[str], T],
    schema: type[BaseModel] | None,
    error_kind: type[OutputError] = OutputError,
) -> T:
    """`read` of the reply's text, where no tools are on offer."""
    return cast(T, await answer_or_calls(step, model, messages, reply, read, schema, (), error_kind))


async def answer_or_calls(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    reply: Asked,
    read: Callable[[str], T],
    schema: type[BaseModel] | None,
    tools: Sequence[dict[str, Any]],
    error_kind: type[OutputError] = OutputError,
) -> T | Asked:
    """`read` of a reply's text, or a reply that calls `tools`.

    A fault goes back to the model, twice at most. The tools stay on offer, since without them a model would guess.
    """
    prompt, output = messages, reply.output
    for tries_left in reversed(range(TRIES)):
        text = str(reply.message.text)
        try:
            if reply.cut_off:
                raise error_kind(CUT_OFF + ", so make it shorter")
            if tools and has_calls(reply.message):
                return reply
            if not text.strip():
                raise error_kind("it was empty")
            if has_written_call(reply.message, tools, prompt):
                raise error_kind(_WRITTEN_CALL + ("" if tools else _NO_TOOLS))
            answer = read(text)
            if has_calls(reply.message):  # Text beside a call is only a preamble.
                raise error_kind("it calls a tool, and none is on offer" + _NO_TOOLS)
            return answer
        except OutputError as error:
            if not tries_left:
                raise gave_up(error, text, error_kind) from error
            messages = _as_first_asked(step, _with_fault(messages, reply.message, error.cause), bool(tools))
        await step.journal.flush()
        # With every try in LangChain's cache, each later run would fail without a request.
        binding = Binding(fresh=tries_left == 1, after_empty=tries_left == 1 and not text.strip())
        reply = await _to_its_end(step, model, messages, tools, schema, output or _Tokens(step, False), binding)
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


def _as_first_asked(step: Step, messages: list[BaseMessage], has_tools: bool) -> list[BaseMessage]:
    """A later release may word a fault in another way, and a resumed step must find the reply that it was given."""
    sent = (it for it in step.journal.ledger.records if it["type"] == "sent" and it["step"] == step.path)
    said = (it["content"] for record in sent for it in record["messages"][-1:] if it["type"] == "human")
    earlier = ([*messages[:-1], HumanMessage(text)] for text in said if str(text).startswith(UNUSABLE))
    recorded = (it for it in chain([messages], earlier) if Transcript().of(it, has_tools)[1] in step.trace.calls)
    return next(recorded, messages)


def _shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    if old == new[: len(old)]:
        return len(old)
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (before, after) in pairs if before != after), min(len(old), len(new)))
