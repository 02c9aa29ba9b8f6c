"""The public face of those records that are events."""

from typing import Any, get_args

from troupeflow.journal.packing import Record
from troupeflow.state.events import Event, EventType
from troupeflow.state.questions import Question
from troupeflow.state.values import decode

_TYPES = frozenset(get_args(EventType))
_SAID_BY_RUN_EVENTS = ("step_started", "step_completed", "step_failed", "step_cancelled")
_FIELDS = frozenset(Event.model_fields)


def is_event(record: Record) -> bool:
    return record["type"] in _TYPES and not (record["step"] == "" and record["type"] in _SAID_BY_RUN_EVENTS)


def to_event(record: Record, run_id: str) -> Event:
    fields: dict[str, Any]
    if record["type"] == "token":  # There are thousands, and each is plain data.
        fields = record
    elif record["type"] == "question_asked":
        fields = {name: record[name] for name in ("type", "seq", "time")} | {"question": to_question(record)}
    else:
        fields = {name: decode(value) for name, value in record.items() if name in _FIELDS}
    return Event.model_validate(fields | {"run_id": run_id, "step": record["step"] or None})


def to_question(record: Record) -> Question:
    about = {name: record.get(name) for name in ("id", "kind", "tool", "json_schema")}
    return Question.model_validate(about | {"step": record["step"] or None, "value": decode(record["value"])})
