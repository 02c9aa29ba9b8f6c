"""A new run's first records, from the task that a user gave."""

import dataclasses
import time
import uuid
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from langchain_core.messages import (
    LC_AUTO_PREFIX,
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    convert_to_messages,
)
from langchain_core.prompt_values import PromptValue

from troupeflow.journal.packing import Record
from troupeflow.journal.store import Head
from troupeflow.state.errors import UsageError
from troupeflow.state.messages import dump_message
from troupeflow.state.text import shorten
from troupeflow.state.typed_state import TypedState, Values
from troupeflow.state.usage import Budget
from troupeflow.state.values import as_data, as_text, encode, fingerprint, plain, within_limits

_LONGEST_ID = 200
_ROLES = ("user", "human", "assistant", "ai", "system", "developer", "tool")


def new_head(workflow: str, creation: Record, run_id: str | None, recipe: dict[str, Any] | None = None) -> Head:
    run_id = uuid.uuid4().hex[:12] if run_id is None else checked_id(run_id)
    task = shorten(as_text(plain(creation["task"])), 200).replace("\0", "")
    return Head(
        run_id=run_id,
        workflow=workflow,
        task=task,
        created=time.time(),
        recipe=recipe,
        task_key=task_key(creation),
        parent=creation.get("forked_from"),
        thread=None if "forked_from" in creation else creation.get("thread"),
    )


def task_key(creation: Record) -> str:
    parts = [creation.get(part) for part in ("task", "conversation", "attachments", "previous")]
    return fingerprint([*parts, *(creation[part] for part in ("sample", "since") if part in creation)])


def checked_id(run_id: object, what: str = "a run's id") -> str:
    if not isinstance(run_id, str) or not run_id.strip() or len(run_id) > _LONGEST_ID or not run_id.isprintable():
        cause = f"{shorten(repr(run_id), 60)} cannot be {what}"
        raise UsageError(cause, f"Give one line of text, of at most {_LONGEST_ID} characters.")
    return run_id


def budget_record(budget: object) -> Record:
    if not isinstance(budget, Budget):
        raise UsageError(f"budget={budget!r} is not a Budget", "Write, for example, Budget(tokens=50_000).")
    return {"type": "budget", "step": "", "limits": dataclasses.asdict(budget)}


def creation_record(task: Any) -> Record:
    record: Record = {"type": "created", "step": "", "conversation": [], "attachments": []}
    if messages := as_messages(task):
        asked = next((each for each in reversed(messages) if isinstance(each, HumanMessage)), None)
        if asked is None:
            raise UsageError("the conversation has no message from the user", "End it with the task.")
        task = str(asked.text)
        blocks = asked.content if isinstance(asked.content, list) else []
        record["attachments"] = as_data([it for it in blocks if isinstance(it, dict) and it.get("type") != "text"])
        later = list(takewhile(lambda each: each is not asked, reversed(messages)))[::-1]
        earlier = [*messages[: -len(later) - 1], *(each for each in later if isinstance(each, SystemMessage))]
        record["conversation"] = [said for each in earlier if (said := _said(each))]
        record["senders"] = _senders([it for it in messages if isinstance(it, HumanMessage)])
        if since := [[it.type, it.name, str(it.text)] for it in later if it.type in ("ai", "tool") and it.text]:
            record["since"] = since  # A host graph's other nodes have worked on the task already.
    if isinstance(task, str) and not task.strip() and not record["attachments"]:
        raise UsageError("the task is empty", "Say in a sentence what should be done.")
    try:
        return record | {"task": within_limits(encode(task))}
    except ValueError as error:
        raise UsageError(f"the task cannot be stored: {error}", "Give JSON data or a Pydantic model.") from None


def _senders(messages: list[HumanMessage]) -> list[list[str | None]]:
    """Of those with one id, only the last keeps it. A graph's reducer would make them one message."""
    last = {it.id: place for place, it in enumerate(messages)}
    return [[it.id if last[it.id] == n else f"{LC_AUTO_PREFIX}{n}-{it.id}", it.name] for n, it in enumerate(messages)]


def as_turn(task: Any) -> list[BaseMessage]:
    return as_messages(task) or [HumanMessage(as_text(task))]


def as_messages(task: Any) -> list[BaseMessage] | None:
    if isinstance(task, PromptValue):
        return task.to_messages()
    items = [task] if isinstance(task, BaseMessage) else task
    if not isinstance(items, list) or not items or not all(map(_is_message, items)):
        return None
    try:
        return convert_to_messages(items)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"a message of the task cannot be read: {shorten(str(error), 200)}") from None


def _is_message(item: object) -> bool:
    match item:
        case BaseMessage():
            return True
        case {"role": role, "content": _}:
            return role in _ROLES
        case (role, str()):
            return isinstance(item, tuple) and role in _ROLES
    return False


def _said(message: BaseMessage) -> Record | None:
    """Earlier tool calls are left out: our agents do not have those tools, and one with no result is refused."""
    if isinstance(message, AIMessage):
        return {"type": "ai", "content": encode(text)} if (text := str(message.text)) else None
    return dump_message(message) if isinstance(message, HumanMessage | SystemMessage) else None


def initial_record(values: Mapping[str, Any], strict: bool = True) -> Record:
    """The typed state at a run's start. A compiled graph's may hold objects, which only LangGraph has to store."""
    stored = {}
    for key, value in values.items():
        try:
            stored[key] = within_limits(encode(value))
        except ValueError as error:
            if strict:
                raise UsageError(
                    f"the state's key '{key}' cannot be stored: {error}", "Pass objects in `deps`."
                ) from None
    return {"initial": stored} if stored else {}


def checked_initial(schema: TypedState, initial: object, earlier: Values) -> Record:
    """`initial` goes through the reducers onto `earlier`, as a graph's input does onto its thread's state."""
    if not isinstance(initial, Mapping):
        raise UsageError(f"initial={shorten(repr(initial), 60)} is not a dict", "Map the state's keys to values.")
    stored = initial_record({schema.known(key, "initial= names"): it for key, it in initial.items()}).get("initial", {})
    for key, data in stored.items():
        try:
            schema.check(key, data, lambda: earlier)
        except ValueError as error:
            raise UsageError(f"in initial=, {error}", "Give a value of that type.") from None
    values = schema.fold(earlier, [(key, schema.typed(key, data)) for key, data in stored.items()])
    return initial_record(values)
