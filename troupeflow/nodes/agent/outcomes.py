"""Whatever a tool returns, as what the model is told and what the run keeps."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage, convert_to_messages
from langgraph.prebuilt.tool_node import msg_content_output
from langgraph.types import Command
from pydantic import BaseModel

from troupeflow.engine import updates
from troupeflow.engine.result import Result
from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.nodes.agent.agent_tool import Call
from troupeflow.nodes.agent.iterators import unread
from troupeflow.nodes.agent.readable import described, readable
from troupeflow.nodes.prompts import text_of
from troupeflow.state.content import are_blocks, picture_as_block, split_media, text_in
from troupeflow.state.errors import StepError
from troupeflow.state.messages import dump_message
from troupeflow.state.secrets import redact
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten, well_formed
from troupeflow.state.values import as_text, encode, plain, restore, within_limits

_NO_RESULTS, DONE = "(no results)", "(done)"
_MOST_CAUSES = 5


def outcome_of(step: Step, returned: Any, call: Call) -> Record:
    """The fields of a `tool_returned` record. `value` is text; `content` is there if the model gets more than that.

    `as_returned` is the text of an empty result, for another tool that is given it.
    """
    parts = returned if isinstance(returned, list) and returned else [returned]
    if isinstance(returned, Result):
        return _of_workflow(step, returned)
    if not all(isinstance(part, Command | ToolMessage) for part in parts):
        # A planned call has no conversation, and its result may be an argument of the next.
        return _of_value(step, returned, functools.partial(readable, passed_on=not call.messages))
    messages: list[BaseMessage] = []
    for part in parts:
        messages += _obey(step, part, call.name) if isinstance(part, Command) else [part]
    if any(isinstance(part, Command) for part in parts):
        _refuse_replacements(messages, call)
    # A `Command` may give the whole conversation back. A graph's reducer would know those messages by their ids.
    known = {message.id for message in call.messages if message.id}
    messages = [message for message in messages if message.id not in known]
    answers = [it for it in messages if isinstance(it, ToolMessage)]
    own = next((it for it in answers if it.tool_call_id == call.id), answers[0] if answers else None)
    others = [dump_message(it) for it in messages if not isinstance(it, ToolMessage)]
    return (_of_message(step, own) if own else _text(DONE)) | ({"messages": others} if others else {})


def _refuse_replacements(messages: list[BaseMessage], call: Call) -> None:
    """A tool may blank out an earlier result, which the model would go on seeing."""
    earlier = {(_name_of(it), it.text) for it in call.messages}
    names = {name for name, _ in earlier} - {None, call.id}
    if any(_name_of(it) in names and (_name_of(it), it.text) not in earlier for it in messages):
        cause = f"the tool '{call.name}' returned a Command that changes an earlier message, which an Agent cannot do"
        raise StepError(cause, "Make a `create_agent` graph the member.", fatal=True)


def _name_of(message: BaseMessage) -> str | None:
    return message.id or getattr(message, "tool_call_id", None)


def stored(returned: Any) -> Any:
    """The result itself as JSON data, as far as it can be."""
    if isinstance(returned, Result):
        return returned.data
    try:
        return encode(returned.content if isinstance(returned, ToolMessage) else picture_as_block(unread(returned)))
    except Exception:  # A serializer of the user's may raise anything.
        return described(returned)


def _text(text: str, *, empty: bool = False) -> Record:
    try:
        within_limits(text)
    except ValueError as error:
        raise StepError(f"a tool's result cannot be stored: {error}", fatal=True) from None
    return {"value": well_formed(text), "source_ids": [], "empty": empty, "error": None}


def says_nothing(text: str) -> bool:
    return text.strip() in ("", "[]", "{}")


def media_of(outcome: Record) -> Any:
    """A result's blocks, if one of them is more than text."""
    blocks = outcome.get("content", ())
    return restore(blocks) if any(block["type"] != "text" for block in blocks) else None


def _of_workflow(step: Step, returned: Result) -> Record:
    """A list from which a `Map` has left items out must not pass for the whole."""
    # A resumed run makes this text again, and with another text it would repeat the calls that came after.
    outcome = _of_value(step, returned.value, stored) | {"source_ids": list(returned.source_ids)}
    ledger = step.journal.ledger
    entries = (ledger.trace(it).entry for it in [returned.path, *ledger.below(returned.path)]) if returned.path else ()
    failed = [it for each in entries if each and each["kind"] == "map" for it in each["details"].get("failed", ())]
    if failed:
        causes = "; ".join(f"item {it['index'] + 1}: {shorten(str(it['error']), 200)}" for it in failed[:_MOST_CAUSES])
        note = {"type": "text", "text": f"\n\n{len(failed)} of the items failed, and were left out ({causes})."}
        outcome["content"] = [*outcome.get("content", [{"type": "text", "text": outcome["value"]}]), note]
    return outcome


def _of_value(step: Step, value: Any, to_data: Callable[[Any], Any]) -> Record:
    if _are_sources(value) and value:
        return _text("\n\n".join(map(str, value))) | {"source_ids": step.add_sources(value)}
    data = to_data(value)
    if isinstance(value, list) and value and all(are_blocks([it]) or _is_citable(it) for it in value):
        return _text(text_in(value)) | {"content": data}
    rest, media = split_media(plain(data))
    if media:
        beside = [] if isinstance(rest, str) else [{"type": "text", "text": as_text(rest)}]
        return _text(as_text(rest)) | {"content": [*beside, *media]}
    if data is None:  # What a tool with only an effect returns, so it is not an empty search.
        return _text(DONE)
    if (not isinstance(value, BaseModel) and plain(data) in ([], {})) or (isinstance(data, str) and not data.strip()):
        return _text(_NO_RESULTS, empty=True) | {"as_returned": text_of(data)}
    return _text(text_of(data))


def _of_message(step: Step, message: ToolMessage) -> Record:
    content, found, others = msg_content_output(message.content), message.artifact, message.additional_kwargs
    if not content and isinstance(found, dict) and (structured := found.get("structured_content")):
        # MCP lets a server send data with no text. Its Python servers put a list, also an empty one, under "result".
        content = as_text(structured) if structured != {"result": []} else content
    text = content if isinstance(content, str) else text_in(content)
    if message.status == "error":
        text, content, others = redact(text), _redacted(content), _redacted(others)
        outcome = _text(text or "(failed)") | {"error": StepError(text).fault().model_dump()}
    else:  # Some providers refuse an empty message.
        outcome = _text(text if text.strip() else _NO_RESULTS, empty=says_nothing(text))
        if not text.strip():
            outcome["as_returned"] = "[]" if content == [] else text
        if _are_sources(found):
            outcome |= {"source_ids": step.add_sources(found), "empty": not found}
            if found:
                return outcome
    if isinstance(content, list) and text.strip():
        outcome["content"] = stored(content)
    for name, part in (("artifact", found), ("additional_kwargs", others or None)):
        with contextlib.suppress(Exception):  # What cannot be stored could not be sent to a model either.
            outcome |= {} if part is None else {name: encode(part)}
    return outcome


def _redacted(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _redacted(part) for key, part in content.items()}
    if isinstance(content, list):
        return [_redacted(part) for part in content]
    return redact(content) if isinstance(content, str) else content


def _is_citable(block: Any) -> bool:
    """Anthropic's blocks for passages, which its models can cite only if they arrive as blocks."""
    match block:
        case {"type": "search_result", "source": str(), "title": str(), "content": [{"type": "text"}, *_]}:
            return True
        case {"type": "document", "source": {"type": "base64" | "text" | "content" | "url" | "file"}}:
            return True
    return False


def _obey(step: Step, command: Command[Any], tool: str) -> list[BaseMessage]:
    """Put its update into the typed state, and give its messages."""
    update = dict(vars(command.update) if dataclasses.is_dataclass(command.update) else command.update or {})
    given = update.pop("messages", [])
    messages = convert_to_messages(given if isinstance(given, list) else [given])
    warn = logging.getLogger("troupeflow").warning
    if command.goto and not command.graph:  # In `create_agent` too, the model comes next all the same.
        warn("The tool '%s' returned a `goto`, which is left out. return_direct=True would end the turn.", tool)
    if command.graph:
        cause = f"the tool '{tool}' returned a Command for a parent graph, and an Agent has no nodes to go to"
        raise StepError(cause, "Use return_direct=True to end the turn, or Handoff to change the agent.", fatal=True)
    if any(isinstance(message, RemoveMessage) for message in messages):
        cause = f"the tool '{tool}' returned a Command that removes messages, which an Agent cannot do"
        raise StepError(cause, "Make a `create_agent` graph the member.", fatal=True)
    for key, value in update.items():
        if key in step.execution.schema.hints:
            updates.add_update(step, key, value)
        else:
            warn("The tool '%s' updates '%s', which is left out, since the `state=` class has no such key.", tool, key)
    return messages


def _are_sources(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, Source) for item in value)
