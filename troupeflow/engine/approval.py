"""Questions to a person, and the checking of their answers."""

import warnings
from collections.abc import Mapping
from typing import Any

from troupeflow.engine.checks import run_check
from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import Member, member_at
from troupeflow.engine.step import Step
from troupeflow.engine.updates import check_fit, final_state
from troupeflow.journal.packing import Record
from troupeflow.state.errors import Rejected, TroupeflowError, UsageError, schema_faults
from troupeflow.state.questions import Answer, AnyAnswer, Edit, Reject, read_answer
from troupeflow.state.values import decode, fingerprint, plain, restore, typed_like

WAITING = "Waiting for an answer: see `pending`."
REJECTED = "it was rejected"


def ask(step: Step, kind: str, data: Any, *, about: tuple[str, list[str]] | None = None) -> AnyAnswer:
    """The answer, or a hold until there is one. `about` is the path and origin of a step inside that made `data`."""
    path, origin = about or (step.path, step.origin)
    asked, key = question_about(step, kind, data, path), fingerprint([kind, step.key, data])
    return answers_to(step, [asked or _add_question(step, path, kind=kind, key=key, origin=origin, value=data)])[0]


def question_about(step: Step, kind: str, data: Any, path: str) -> str | None:
    """The id of what `ask` has asked. Its answer counts, also if the workflow would no longer ask."""
    for name, question in step.journal.ledger.questions.items():
        # A question with no key was answered together with an edit of what it asks about.
        is_here = question["step"] == path and question["kind"] == kind
        is_open_or_valid = is_here and not step.journal.ledger.answers.get(name, {}).get("outdated")
        if is_open_or_valid and question["key"] in (None, fingerprint([kind, step.key, data])):
            return name
    return None


def put_question(step: Step, slot: str, kind: str, data: Any, **fields: Any) -> str:
    """Ask from inside a step's work, where several can be open. `slot` tells them apart. Gives the question's id."""
    key = fingerprint([step.key, slot])
    return _add_question(step, step.path, kind=kind, key=key, origin=step.origin, value=data, slot=slot, **fields)


def question_in(step: Step, slot: str) -> str | None:
    """The id of what `put_question` has asked in this slot, on this input."""
    for name, question in step.journal.ledger.questions.items():
        is_here = question.get("slot") == slot and question["step"] == step.path
        if is_here and question["key"] == fingerprint([step.key, slot]):
            return name
    return None


def answers_to(step: Step, questions: list[str]) -> list[AnyAnswer]:
    """Or a hold, until each has one."""
    answers = step.journal.ledger.answers
    if waiting := [name for name in questions if name not in answers]:
        for name in waiting:
            step.journal.waits_for(name)
        raise step.execution.pause("question", WAITING)
    return [read_answer(answers[name]) for name in questions]


def unless_rejected(answer: AnyAnswer) -> AnyAnswer:
    if isinstance(answer, Reject):
        raise Rejected(f"{REJECTED}: {answer.reason}" if answer.reason else REJECTED)
    return answer


def _add_question(step: Step, path: str, **fields: Any) -> str:
    name = f"q{step.journal.ledger.last_question + 1}"
    step.journal.append("question_asked", path, id=name, **fields)
    return name


def edit_like(edit: Edit, original: Any) -> Edit:
    typed = Edit(None)
    typed["value"] = typed_like(edit["value"], original)
    return typed


async def checked_edit(
    member: Member | None, edit: Edit, what: str, execution: ExecutionContext | None = None, path: str | None = None
) -> Edit:
    """An edit of a member's result, held to what the member itself would have had to give.

    With `execution`, it must also fit the key that the member writes, as the state was before the step at `path`.
    """
    try:
        if member:
            edit = Edit(member.accept(restore(edit["value"])))
            await run_check(member, edit["value"])
            if execution and member.rules.writes:
                check_fit(execution, member.rules.writes, edit["value"], lambda: final_state(execution, before=path))
    except TroupeflowError as error:
        raise UsageError(f"the edit of {what} is refused: {error.cause}", "Nothing was changed.") from error
    return edit


async def checked_answer(
    root: Member, question: Record, given: object, execution: ExecutionContext | None = None
) -> AnyAnswer:
    answer, what = read_answer(given), f"question {question['id']}"
    if question["kind"] == "input":
        return _checked_input(question, answer, what)
    if isinstance(answer, Answer):
        raise UsageError(f"{what} asks for approval", "Give Approve(), Edit(value) or Reject(reason).")
    match given:
        case {"action": "approve", "value": str() | int() | float() | list() | dict() as value}:
            if value not in ("", plain(question["value"]), decode(question["value"])):
                warnings.warn(f"the value in the approval of {what} is not used. Give Edit(value).", stacklevel=1)
    if isinstance(answer, Edit) and question["kind"] in ("before", "after"):
        answer = edit_like(answer, question["value"])
    if not isinstance(answer, Edit) or question["kind"] == "before":
        return answer
    member = member_at(root, question["origin"])
    if question["kind"] != "tool":
        return await checked_edit(member, answer, what, execution)
    try:
        if member and (tool := member.rules.tools.get(question["tool"])):
            tool.validated(plain(answer["value"]))
    except TroupeflowError as error:
        raise UsageError(f"the edit of {what} is refused: {error.cause}", "Nothing was changed.") from error
    return answer


def _checked_input(question: Record, answer: AnyAnswer, what: str) -> AnyAnswer:
    is_approval = isinstance(asked := question["value"], dict) and asked.keys() >= {"id", "step", "kind", "value"}
    if is_approval and not isinstance(answer, Answer):  # A compiled workflow inside the step has asked.
        return Answer(dict(answer))
    if not isinstance(answer, Answer | Reject):
        remedy = 'Give Answer(value) or Reject(reason); as JSON, {"action": "answer", "value": …}.'
        raise UsageError(f"{what} asks for a value", remedy)
    schema = question.get("json_schema")
    if isinstance(answer, Answer) and schema and (faults := schema_faults(schema, plain(answer["value"]))):
        raise UsageError(f"the answer to {what} is refused: {faults}", "Nothing was changed.")
    return answer


async def record_answers(execution: ExecutionContext, answers: Mapping[str, object]) -> None:
    """All of them or, if one is wrong, none."""
    journal, root = execution.journal, execution.root
    pending = {question["id"]: question for question in journal.ledger.pending()}
    listed = f"The open questions are: {', '.join(pending)}." if pending else "No question is open."
    if not isinstance(answers, Mapping) or isinstance(answers, AnyAnswer):
        raise UsageError("answers must map questions' ids to answers, as in {'q1': Approve()}", listed)
    for name in answers:
        if name not in pending:
            raise UsageError(f"{name!r} is not an open question", listed)
    checked = {name: await checked_answer(root, pending[name], given, execution) for name, given in answers.items()}
    for name, answer in checked.items():
        journal.append("answer", **answer_record(pending[name], answer))


def answer_record(question: Record, answer: AnyAnswer) -> Record:
    """An edit says which task it replaces. In older runs none does, and their prompts stay as they were."""
    is_of_the_whole = isinstance(answer, Edit) and question["kind"] == "before" and not question["origin"]
    return {"id": question["id"], **answer} | ({"replaces": [question["value"]]} if is_of_the_whole else {})
