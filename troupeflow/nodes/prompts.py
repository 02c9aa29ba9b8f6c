"""Lays out what a model is told about a step."""

import contextlib
import json
import re
import warnings
from collections.abc import Collection
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from troupeflow.engine.context import StateView
from troupeflow.engine.step import Result, Step
from troupeflow.state.content import content_with, split_media
from troupeflow.state.messages import load_message
from troupeflow.state.text import dumps
from troupeflow.state.values import Prose, as_text, decode, encode, has_inner_set, plain, same_json, with_sets_sorted

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_WHOLE_TURN = {"task", "conversation"}
_TAGS = {"ai": "reply", "tool": "tool_result"}


def fill(template: str, **values: object) -> str:
    """Fill in `{name}` for the names given. Other braces stay, so a prompt can show JSON."""
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), template)


def fill_or_add(prompt: str, built_in: str, /, **values: str) -> str:
    """A user's own prompt may lack a place that the built-in one has. What belongs there then goes at its end."""
    places = [f"{{{name}}}" for name, value in values.items() if value]
    return fill("\n\n".join([prompt, *(it for it in places if it in built_in and it not in prompt)]), **values)


def section(tag: str, text: str, name: str | None = None) -> str:
    label = "" if name is None else f" name={dumps(name)}"
    return f"<{tag}{label}>\n{text}\n</{tag}>"


def text_of(data: Any) -> str:
    """From stored data, not from the typed value, so that a prompt is the same in every process.

    A `Prose` class is always loaded by the pattern that made the value.
    """
    value = decode(data)
    return str(value) if isinstance(value, Prose) else as_text(split_media(plain(data))[0])


def sections_of(tag: str, given: Result) -> list[str]:
    if given.joined:
        parts = plain(given.data)
        stored = given.data if given.data.keys() == parts.keys() else encode(parts)
        return [section(tag, text_of(data), name) for name, data in stored.items()]
    return [section(tag, text_of(given.data))]


def input_sections(step: Step, given: Result) -> list[str]:
    """Nothing if the input is the run's task, and the prompt holds that anyway."""
    is_the_task = "task" in step.shown and same_json(given.data, step.run_task)
    return [] if is_the_task or "input" not in step.shown else sections_of("input", given)


def state_sections(step: Step) -> list[str]:
    """The keys that this step reads, or a pattern around it."""
    state = StateView(step)
    keys = dict.fromkeys(key for each in step.lineage() for key in each.member.rules.reads)
    now = {key: section("state", as_text(state[key]), key) if key in state else "" for key in keys}
    for key in filter(now.get, keys) if step.trace.messages else ():
        if (sent := _as_first_sent(step, key)) != now[key] and _shows(sent, state[key]):
            now[key] = sent
    for key in sorted(now.keys() & step.execution.edited_with_answer) if step.trace.calls else ():
        if (sent := _as_first_sent(step, key)) != now[key]:
            now[key] = sent
            warnings.warn(
                f"step '{step.path}' goes on with the prompt that it had, so its model is not told that the key "
                f"'{key}' was edited. Its tools see the new value.",
                stacklevel=1,
            )
    return list(filter(None, now.values()))


def _as_first_sent(step: Step, key: str) -> str:
    """Under another prompt the step would start again, and repeat its tool calls."""
    sent = "\n".join(load_message(message).text for message in step.trace.messages if message["type"] == "human")
    found = re.search(rf"(?s)<state name={re.escape(dumps(key))}>\n.*?\n</state>", sent)
    return found[0] if found else ""


def _shows(sent: str, value: Any) -> bool:
    """Whether a section that another process wrote is of this value, with its sets in another order."""
    with contextlib.suppress(ValueError):
        if has_inner_set(data := encode(value)):
            shown = json.loads(sent.partition("\n")[2].rpartition("\n")[0])
            return dumps(with_sets_sorted(shown, data)) == dumps(with_sets_sorted(plain(data), data))
    return False


def request_text(step: Step, body: list[str] | None = None) -> str:
    """The run's task, the step's task, `body` (by default its input) and any feedback."""
    parts = [section("your_step", step.task)] if step.task else []
    parts += input_sections(step, step.given) if body is None else body
    parts += state_sections(step)
    parts += [section("feedback", step.advice)] if step.advice else []
    if "task" not in step.shown:
        return "\n\n".join(parts) or "Begin."
    task = text_of(step.run_task)
    return "\n\n".join([section("task", task), *parts]) if parts else task


def with_attachments(step: Step, text: str) -> HumanMessage:
    """Those of the task; and the images in the task or the input, of which the text has only a mark."""
    if (since := step.journal.ledger.creation.get("since")) and step.shown >= _WHOLE_TURN and not step.only:
        said = [section(_TAGS[kind], it, name) for kind, name, it in since]
        text += "\n\n" + section("since_the_task", "\n".join(said))
    attachments = list(step.journal.ledger.creation["attachments"]) if "attachments" in step.shown else []
    for part, data in (("task", step.run_task), ("input", step.given.data)):
        attachments += [it for it in split_media(plain(data))[1] if it not in attachments] if part in step.shown else []
    request = HumanMessage(content_with(text, attachments))
    if "task" in step.shown and not step.only and (senders := step.journal.ledger.creation.get("senders")):
        request.id = senders[-1][0] or request.id
    return request


def earlier_conversation(step: Step, tools: Collection[str] = ()) -> list[BaseMessage]:
    """A thread's earlier turns, and the messages that came with the task. `tools` are those that the step has."""
    if "conversation" not in step.shown or step.only:
        return []
    turns, given = step.execution.turns, step.journal.ledger.creation["conversation"]
    hidden_at = [tuple(each.origin) for each in step.lineage() if "task" not in each.shown]
    if hidden_at and hidden_at[-1] and "input" in step.shown:
        # The earlier tasks may hold what a step before this one removes.
        turns = [part for turn in turns for part in turn.parts.get(hidden_at[-1], ())]
        if any(message["type"] == "human" for message in given):
            warnings.warn(
                f"step '{step.path}' does not see the task, but is sent the user's earlier messages as they are. "
                'To keep them from it, leave "conversation" out of `sees`.',
                stacklevel=1,
            )
    loaded, senders = list(map(load_message, given)), step.journal.ledger.creation.get("senders", ())
    for message, (own_id, _) in zip((it for it in loaded if it.type == "human"), senders, strict=False):
        message.id = own_id or message.id
    return [*(message for turn in turns for message in turn.messages(tools)), *loaded]


def opening_messages(
    step: Step, instructions: str, body: list[str] | None = None, tools: Collection[str] = ()
) -> list[BaseMessage]:
    """Instructions, any earlier conversation, and the request."""
    earlier = earlier_conversation(step, tools)
    system = [message.text for message in earlier if isinstance(message, SystemMessage)] + [instructions]
    return [
        *([SystemMessage("\n\n".join(filter(None, dict.fromkeys(system))))] if any(system) else []),
        *(message for message in earlier if not isinstance(message, SystemMessage)),
        with_attachments(step, request_text(step, body)),
    ]
