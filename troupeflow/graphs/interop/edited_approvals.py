"""An approval was given for the data as it was. `update_state` must not change that data in silence."""

import warnings
from collections.abc import Container

from troupeflow.engine.member import member_at
from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.state import paths


def touched(pattern: Step, edited: Container[str], but: Container[str]) -> list[Record]:
    """The questions whose answers let an `edited` plan start, or this pattern, or one around it or inside it."""
    ledger, found = pattern.journal.ledger, []
    for name, answer in ledger.answers.items():
        if name in but or name not in ledger.questions or answer["action"] == "reject" or answer.get("outdated"):
            continue
        path, kind = (question := ledger.questions[name])["step"], question["kind"]
        if kind == "plan" and path in edited:
            found.append(question)
        elif kind == "before" and (paths.is_within(path, pattern.path) or paths.is_within(pattern.path, path)):
            member = member_at(pattern.execution.root, question["origin"])
            found += [question] if member and not member.leaf else []
    return found


def outdate(pattern: Step, questions: list[Record], goes_on: bool) -> None:
    """A pattern asks only as it starts, so one that `goes_on` from its middle cannot ask again."""
    journal = pattern.journal
    for question in questions:
        path, answer = question["step"], journal.ledger.answers[question["id"]]
        if question["kind"] == "plan":  # Its node asks by itself about another plan, if it runs again.
            is_unasked = goes_on
        elif answer["action"] == "edit":  # A new question would be about the input as it was before that edit.
            is_unasked = path not in journal.ledger.entries
        elif not (is_unasked := goes_on and paths.is_within(pattern.path, path)):
            journal.append("answer", id=question["id"], action="approve", outdated=True)
        if is_unasked:
            warnings.warn(
                f"'{path or pattern.execution.root.name}' was approved before update_state changed its data, and goes "
                "on without asking again. To have the new data approved, give `approve` to the step that acts on it.",
                stacklevel=1,
            )
