"""Questions to a person, and the checking of their answers."""

from collections.abc import Mapping
from typing import Any

from troupeflow.engine.checks import run_check
from troupeflow.engine.member import Member, member_at
from troupeflow.engine.step import Step
from troupeflow.journal.journal import Journal
from troupeflow.journal.packing import Record
from troupeflow.state.errors import TroupeflowError, UsageError
from troupeflow.state.questions import Answer, Edit, read_answer
from troupeflow.state.values import fingerprint, restore

WAITING = "Waiting for an answer: see `pending`."


def ask(step: Step, kind: str, data: Any, *, about: tuple[str, list[str]] | None = None) -> Answer:
    """The answer, or a hold until there is one. `about` is the path and origin of a step inside that made `data`."""
    path, origin = about or (step.path, step.origin)
    ledger, key = step.journal.ledger, fingerprint([kind, step.key, data])
    # A question with no key was answered together with an edit of what it asks about.
    about_it = [name for name, each in ledger.questions.items() if each["step"] == path and each["kind"] == kind]
    asked = next((name for name in about_it if ledger.questions[name]["key"] in (key, None)), None)
    if asked in ledger.answers:
        return read_answer(ledger.answers[asked])
    if asked is None:
        asked = f"q{ledger.questions_asked + 1}"
        step.journal.append("question_asked", path, id=asked, kind=kind, key=key, origin=origin, value=data)
    step.journal.waits_for(asked)
    raise step.execution.pause("question", WAITING)


async def checked_edit(member: Member | None, edit: Edit, what: str) -> Edit:
    """An edit of a member's result, held to what the member itself would have had to give."""
    try:
        if member:
            edit = Edit(member.accept(restore(edit["value"])))
            await run_check(member, edit["value"])
    except TroupeflowError as error:
        raise UsageError(f"the edit of {what} is refused: {error.cause}", "Nothing was changed.") from error
    return edit


async def checked_answer(root: Member, question: Record, given: object) -> Answer:
    answer = read_answer(given)
    if isinstance(answer, Edit) and question["kind"] != "before":
        return await checked_edit(member_at(root, question["origin"]), answer, f"question {question['id']}")
    return answer


async def record_answers(journal: Journal, root: Member, answers: Mapping[str, object]) -> None:
    """All of them or, if one is wrong, none."""
    pending = {question["id"]: question for question in journal.ledger.pending()}
    listed = f"The open questions are: {', '.join(pending)}." if pending else "No question is open."
    if not isinstance(answers, Mapping) or isinstance(answers, Answer):
        raise UsageError("answers must map questions' ids to answers, as in {'q1': Approve()}", listed)
    for name in answers:
        if name not in pending:
            raise UsageError(f"{name!r} is not an open question", listed)
    checked = {name: await checked_answer(root, pending[name], given) for name, given in answers.items()}
    for name, answer in checked.items():
        journal.append("answer", id=name, **answer)
