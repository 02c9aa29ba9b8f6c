"""A node's open questions as LangGraph's interrupts, and the answers that come back."""

import contextlib
import hashlib
import logging
import uuid
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt

from troupeflow.engine import approval
from troupeflow.engine.execution import ExecutionContext
from troupeflow.journal.packing import Record
from troupeflow.journal.thread_journal import Task, ThreadJournal
from troupeflow.state.config_keys import RESUME_MAP
from troupeflow.state.errors import UsageError
from troupeflow.state.questions import Answer, AnyAnswer
from troupeflow.state.typed_state import holds_secret
from troupeflow.state.values import plain, restore

THE_CALLER = str(uuid.UUID(int=0))  # The task that LangGraph writes a `Command` as.


def interrupt_for(journal: ThreadJournal, task: Task, refusals: dict[str, str]) -> GraphInterrupt:
    """One interrupt for each question, since `interrupt()` could show a plan's parallel steps only one at a time."""
    questions = [question for question in journal.ledger.pending() if question["id"] in task.waiting]
    journal.note(task, asked=[question["id"] for question in questions])
    return GraphInterrupt([_interrupt(task, it, refusals.get(it["id"])) for it in questions])


def _interrupt(task: Task, question: Record, refusal: str | None) -> Interrupt[Any]:
    if question["kind"] != "input":
        return Interrupt(shown(question, refusal), _interrupt_id(task, question))
    if refusal:  # The value is the user's own, as LangGraph's clients expect, so it has no place for this.
        logging.getLogger("troupeflow").warning("%s", refusal)
    value, schema = restore(question["value"]), question["json_schema"]
    value = plain(question["value"]) if holds_secret(value) else value
    return Interrupt(value, _interrupt_id(task, question), response_schema=schema)


async def given_answers(
    journal: ThreadJournal, task: Task, config: RunnableConfig, is_sure: bool | None
) -> list[tuple[Record, Any]]:
    """What this task has asked, each with the answer that came. `is_sure`: the call is known to have brought one."""
    questions = [question for question in journal.ledger.pending() if question["id"] in task.notes["asked"]]
    if (by_id := config["configurable"].get(RESUME_MAP)) is not None:
        return [(it, by_id[name]) for it in questions if (name := _interrupt_id(task, it)) in by_id]
    values = _resume_values() if len(questions) == 1 else []
    if len(values) <= (0 if is_sure else task.notes.get("resumed", 0)):
        return []
    journal.note(task, resumed=len(values))
    return [(questions[0], values[-1])]


async def take_answers(
    execution: ExecutionContext, answers: list[tuple[Record, Any]], with_edits: bool
) -> dict[str, str]:
    """Record the answers. Gives the cause for each that is refused."""
    refusals = {}
    for question, given in answers:
        try:
            answer = await approval.checked_answer(execution.root, question, _as_answer(question, given), execution)
        except UsageError as refusal:
            refusals[question["id"]] = str(refusal)
        else:
            # Whoever edits an input while approving it has seen the new one. A new result they have not.
            record = approval.answer_record(question, answer)
            stands = with_edits and question["kind"] == "before"
            execution.journal.append("answer", **record | ({"with_edits": True} if stands else {}))
    return refusals


def _as_answer(question: Record, given: Any) -> Any:
    """What resumes an `interrupt()` is its value, even if it looks like {"action": "approve"}."""
    is_wrapped = isinstance(given, dict) and given.keys() == {"action", "value"} and given["action"] == "answer"
    return given if question["kind"] != "input" or is_wrapped or isinstance(given, AnyAnswer) else Answer(given)


async def clear_old_answer(saver: BaseCheckpointSaver[Any], config: RunnableConfig) -> None:
    """A host graph keeps its last `Command(resume=…)`, and its `invoke(None)` would hand that to the next question."""
    own = config["configurable"]
    place = {
        "thread_id": str(own.get("thread_id")),
        "checkpoint_ns": "",
        "checkpoint_id": own["checkpoint_map"].get(""),
    }
    found = await saver.aget_tuple({"configurable": place})
    if found and any(write[:2] == (THE_CALLER, RESUME) for write in found.pending_writes or ()):
        await saver.aput_writes(found.config, [(RESUME, None)], THE_CALLER)


def shown(question: Record, refusal: str | None) -> dict[str, Any]:
    about = {"id": question["id"], "step": question["step"] or None, "kind": question["kind"]}
    about |= {name: question[name] for name in ("tool", "json_schema") if question.get(name)}
    return about | {"value": plain(question["value"])} | ({"refused": refusal} if refusal else {})


def _interrupt_id(task: Task, question: Record) -> str:
    return hashlib.sha256(f"{task.id} {question['id']}".encode()).hexdigest()[:32]


def _resume_values() -> list[Any]:
    """All that this task has been resumed with, oldest first."""
    values = []
    with contextlib.suppress(GraphInterrupt):
        while True:
            values.append(interrupt(None))
    return values
