"""`update_state` gives the nodes that had stopped new tasks. These go on from the records of the old ones."""

from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.journal.thread_journal import Task, ThreadJournal

_WORK_DONE = ("step_completed", "tool_returned")


def has_stopped(journal: ThreadJournal, superstep: str) -> bool:
    """Whether the run's last call ended in this superstep, with a failure or a question."""
    if journal.ledger.status == "failed":  # The node that raises a failure after an undo records nothing itself.
        return True
    endings = [it[-1] for it in journal.stored.values() if it[0]["superstep"] == superstep]
    endings += [it.notes for it in journal.asking if it.notes["superstep"] == superstep]
    return any(_is_a_stop(it) or it["type"] in ("run_failed", "run_paused") for it in endings)


def left_behind(journal: ThreadJournal, superstep: str) -> list[str]:
    """The steps that did work in this superstep, or in a subgraph there, and whose records no task takes over."""
    stored = journal.stored
    names = {name for name, it in stored.items() if it[0]["superstep"] == superstep and not _goes_on(it)}
    for name, records in stored.items():
        names |= {name} if records[0]["inside"] in names else set()
    records = [it for name in stored if name in names for it in stored[name]]
    return [it["step"] for it in records if it["type"] in _WORK_DONE and not it.get("error")]


def outdated_approvals(ledger: Ledger) -> list[str]:
    """The failed steps whose records are applied, and that would run again on an approval from before the edit."""
    outdated = []
    for question in ledger.questions.values():
        trace = ledger.trace(question["step"])
        runs_again = trace.failed_once and not (trace.failure or trace.open)
        if runs_again and _has_an_unused_approval([question, *trace.calls.values()]):
            outdated.append(question["step"])
    return list(dict.fromkeys(outdated))


def reserve_questions(journal: ThreadJournal, task: Task, also_answered: bool) -> None:
    """A node that asks anew must not use an id that one beside it is about to take over."""
    turn = (task.notes["after"], task.notes["inside"])
    names = {name for name, link in journal.links.items() if (link["after"], link["inside"]) == turn}
    stored = journal.stored if names else {}
    records = (it for name in names if also_answered or _is_a_stop(stored[name][-1]) for it in stored[name])
    numbers = [int(it["id"][1:]) for it in records if it["type"] == "question_asked"]
    journal.ledger.last_question = max([journal.ledger.last_question, *numbers])


def take_over(journal: ThreadJournal, task: Task, place: str, stop: str | None, also_answered: bool) -> None:
    """`place` names the task's node, and `stop` the superstep that was edited, if the thread had stopped there."""
    if task.is_new and stop:
        _take_over_failure(journal, task, place, stop)
    if task.is_new:
        _take_over_questions(journal, task, place, stop, also_answered)


def _take_over_failure(journal: ThreadJournal, task: Task, place: str, superstep: str) -> None:
    failure = {"type": "task", "place": place, "failed": True}
    for name in [name for name, link in journal.links_at(place).items() if link["superstep"] == superstep]:
        records = journal.records_of(name)
        if records[-1] == failure and not _has_an_unused_approval(records):
            # The edit may mend a tool that failed.
            _go_on_from(journal, task, [it for it in records if not (it["type"] == "tool_returned" and it["error"])])
    # They have been applied already if a node beside it ended.
    if any(old.notes["superstep"] == superstep and failure.items() <= old.notes.items() for old in journal.asking):
        task.is_new = False


def _take_over_questions(journal: ThreadJournal, task: Task, place: str, stop: str | None, also_answered: bool) -> None:
    around, after = task.notes["inside"], task.notes["after"]
    # Its records may have been applied already: with the nodes that ended beside it, or with the one around it.
    for old in reversed(journal.asking):
        is_here = old is not task and (old.notes["inside"], old.notes["place"]) == (around, place)
        if is_here and after in (old.notes["superstep"], around and old.notes["after"]):
            if any(question["id"] in old.notes.get("asked", ()) for question in journal.ledger.pending()):
                journal.note(task, asked=old.notes["asked"])
                task.is_new = False
            return
    for name, link in reversed(journal.links_at(place).items()):
        if (link["after"], link["inside"]) == (after, around) and (records := journal.records_of(name)):
            stops = [n for n, it in enumerate(records) if it["type"] == "task" and "asked" in it]
            if not stops:
                continue
            if link["superstep"] == stop and not _is_a_stop(records[-1]):
                return  # It has ended, and must not get the answer that is meant for another.
            if also_answered or not any(it["type"] == "answer" for it in records[stops[-1] :]):
                _go_on_from(journal, task, records[: stops[-1]])
                journal.note(task, asked=records[stops[-1]]["asked"], place=place)
            return


def _go_on_from(journal: ThreadJournal, task: Task, records: list[Record]) -> None:
    for record in (it for it in records if it["type"] != "task"):
        journal.add(record)
    task.is_new = False


def _has_an_unused_approval(records: list[Record]) -> bool:
    """It was given before the edit, and must not cover what the step or the tool would do after it."""
    worked = {it["call"] for it in records if it["type"] == "tool_returned" and not it["error"]}
    asked = (it for it in records if it["type"] == "question_asked" and it["kind"] in ("before", "tool"))
    return any(it.get("slot") not in worked for it in asked)


def _goes_on(records: list[Record]) -> bool:
    return _is_a_stop(records[-1]) and not (records[-1].get("failed") and _has_an_unused_approval(records))


def _is_a_stop(last: Record) -> bool:
    """Whether a task with this last record failed or asked, and did so outside a subgraph."""
    return last["type"] == "task" and bool(last.get("failed") or last.get("asked"))
