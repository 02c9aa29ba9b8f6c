"""What damage can be told in a journal of format 1, which has no checksums. A changed letter in a text cannot.

The format no longer changes, so its records' fields are listed here in full.
"""

from typing import Any

from pydantic import BaseModel

from troupeflow.journal.head import Head
from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.state.errors import Fault
from troupeflow.state.events import Event
from troupeflow.state.plan import Plan
from troupeflow.state.questions import Question
from troupeflow.state.sources import Source
from troupeflow.state.usage import Budget, Usage

_ENTRY = "key origin author value reads seen source_ids version"
_QUESTION = "id kind key origin value"
_FIELDS = {
    name: {"type", "step", "time", *fields.split()}
    for name, fields in {
        "created": "task conversation attachments",
        "budget": "limits",
        "source": "id source",
        "run_started": "",
        "run_paused": "usage reason text",
        "run_completed": "usage value",
        "run_cancelled": "usage",
        "run_failed": "usage error not_undone",
        "step_started": "key origin reads kind author task",
        "step_retried": "attempt error feedback fresh discard",
        "step_failed": "key origin error usage fresh discard",
        "step_cancelled": "",
        "step_completed": f"{_ENTRY} usage details",
        "step_compensated": "",
        "entry": _ENTRY,
        "dropped": "paths reopened",
        "inherited": "key origin feedback failure calls messages decisions version",
        "sent": "at messages",
        "reply": "call message usage model cut_off",
        "spent": "usage model",
        "tool_called": "call tool call_id arguments",
        "tool_returned": "call tool call_id value source_ids empty error notes seen",
        "decision": "about value",
        "plan_created": "plan",
        "plan_revised": "plan replaced",
        "plan_completed": "plan",
        "question_asked": _QUESTION,
        "answer": "id action",
        "inherited_answer": f"{_QUESTION} answer",
    }.items()
}
_SOMETIMES = {"seq", "forked_from", "kind", "input", "usage", "details", "inherited", "standing", "note", "notes"}
_SOMETIMES |= {"error", "value", "reason"}
_PARTS: dict[str, tuple[type[BaseModel], set[str]]] = {
    "usage": (Usage, {"input_tokens", "output_tokens", "calls", "cost"}),
    "error": (Fault, {"type", "cause", "remedy", "step", "layer", "fatal", "passing"}),
    "source": (Source, {"location", "text", "title", "page"}),
    "plan": (Plan, {"steps"}),
}
_PLAN_STEP = {"id", "task", "needs", "agent", "merge"}
_MESSAGE_TYPES = {"system": "type", "human": "type", "ai": "type", "tool": "tool_call_id", "chat": "role"}
"""Each with a field that it must have."""
_MESSAGE_FIELDS = {"type", "content", "role", "tool_calls", "invalid_tool_calls", "tool_call_id", "status"}
_MESSAGE_FIELDS |= {"additional_kwargs", "response_metadata"}
_TAGS = ({"$model", "$module", "data"}, {"$model", "$module", "fields"}, {"$pairs"})
_ENDINGS = {"paused": "run_paused", "done": "run_completed", "failed": "run_failed", "cancelled": "run_cancelled"}


def check(record: Record, ledger: Ledger) -> None:
    """Raises unless `record` could have been the next of `ledger`."""
    kind = record["type"]
    if kind not in _FIELDS or not _FIELDS[kind] <= record.keys() <= _FIELDS[kind] | _SOMETIMES:
        raise ValueError(f"a record of type {kind!r} does not have its fields")
    if (kind == "created") != (not ledger.records) or record.get("seq") not in (None, len(ledger.events) + 1):
        raise ValueError("it has lost records")
    for name, (model, fields) in _PARTS.items():
        if record.get(name) is not None:
            _require(fields, record[name])
            model.model_validate(record[name])
    for step in record["plan"]["steps"] if "plan" in record else ():
        _require(_PLAN_STEP, step)
    if "seq" in record and kind != "question_asked":
        Event.model_validate(record | {"run_id": ""})
    if kind == "question_asked":
        Question.model_validate(record)
    if kind == "budget":
        Budget(**record["limits"])
    for message in [*record.get("conversation", ()), *record.get("messages", ())]:
        _check_message(message)
    if "message" in record:
        _check_message(record["message"])
    for name in "task", "input", "value", "details":
        _check_tags(record.get(name))


def lost_its_end(head: Head, ledger: Ledger) -> bool:
    """A head that says that its run has stopped was written after the record that says so."""
    return head.status in _ENDINGS and not any(event["type"] == _ENDINGS[head.status] for event in ledger.events)


def _require(fields: set[str], data: Record) -> None:
    if missing := fields - data.keys():
        raise KeyError(min(missing))


def _check_message(message: Record) -> None:
    calls_are_whole = all({"name", "args", "id"} <= call.keys() for call in message.get("tool_calls", ()))
    needed = {"content", _MESSAGE_TYPES.get(message["type"])}
    if not calls_are_whole or not needed <= message.keys() <= _MESSAGE_FIELDS:
        raise ValueError("a message does not have its fields")


def _check_tags(data: Any) -> None:
    if isinstance(data, dict) and data.keys() & {"$model", "$pairs"}:
        if data.keys() not in _TAGS:
            raise ValueError("a value has lost its type")
        if "data" in data:  # A model's own JSON may have any keys.
            return
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        _check_tags(item)
