"""A step's model calls: recorded so that none repeats, counted, streamed, and asked again when unreadable."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from troupeflow.engine.step import Step
from troupeflow.models.call import Reply, call_model
from troupeflow.models.names import ModelSpec, aresolve_model
from troupeflow.state.errors import OutputError
from troupeflow.state.messages import dump_message, load_message
from troupeflow.state.usage import Usage
from troupeflow.state.values import fingerprint, well_formed

T = TypeVar("T")

TRIES = 3
ASK_AGAIN = "That reply cannot be used: {fault}\nReply again, whole, with this put right."
CUT_OFF = "it was cut off at the model's output limit"


async def ask(
    step: Step,
    model: ModelSpec,
    messages: Sequence[BaseMessage],
    *,
    tools: Sequence[dict[str, Any]] = (),
    schema: type[BaseModel] | None = None,
    final: bool = False,
) -> Reply:
    """`final` says that the reply's text will be the step's value."""
    journal, meter = step.journal, step.execution.meter
    sent = [dump_message(message) for message in messages]
    call = fingerprint([sent, bool(tools)])
    if call not in step.trace.calls:
        chat_model = await aresolve_model(model)
        is_output = final and step.final

        def on_token(text: str) -> None:
            journal.token(step.path, well_formed(text), is_output)

        async with meter.admit() if meter else contextlib.nullcontext():
            shared = _shared_start(step.trace.messages, sent)
            step.record("sent", at=shared, messages=sent[shared:])
            listener = on_token if journal.wants_tokens else None
            reply = await call_model(chat_model, messages, tools=tools, schema=schema, on_token=listener)
            if meter:
                meter.count(reply.model, reply.usage)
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
            echo = AIMessage(text if text.strip() else "(nothing)", additional_kwargs=_reasoning(reply.message))
            messages = [*messages, echo, HumanMessage(ASK_AGAIN.format(fault=error.cause))]
        await step.journal.flush()
        reply = await ask(step, model, messages, schema=schema)
    raise AssertionError("the last try returns or raises")


def gave_up(error: OutputError, reply: Any, error_kind: type[OutputError]) -> OutputError:
    remedy = "Raise the model's output limit." if CUT_OFF in error.cause else "Try another model or a clearer prompt."
    failure = error_kind(f"no usable reply in {TRIES} tries; of the last, {error.cause}", remedy)
    failure.reply = reply
    return failure


def _reasoning(message: AIMessage) -> dict[str, Any]:
    return {name: value for name, value in message.additional_kwargs.items() if name.startswith("reasoning")}


def _shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (before, after) in pairs if before != after), min(len(old), len(new)))
