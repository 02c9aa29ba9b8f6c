"""Questions that a run asked before a restart, and that the server's workflow no longer asks."""

from collections.abc import Mapping

from troupeflow.engine.member import Member, member_at
from troupeflow.journal.packing import Record
from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import journal_of
from troupeflow.state.errors import RunBusy
from troupeflow.state.questions import Edit, Reject


def refuse_ignored_answers(flow: Member, run: Run, answers: Mapping[str, object]) -> None:
    """The run would go on as if such a question had been approved, whatever the answer."""
    for question in journal_of(run).ledger.pending():
        if isinstance(answers.get(question["id"]), Edit | Reject) and _is_dropped(flow, question):
            cause = "this server's workflow no longer asks for this approval, so it cannot take an edit or a rejection"
            raise RunBusy(cause, "Approve it unchanged, cancel the run, or serve with the earlier options again.")


def _is_dropped(flow: Member, question: Record) -> bool:
    kind, origin = question["kind"], question["origin"]
    if kind not in ("before", "plan"):
        return False
    # Any workflow around a plan may ask for its approval.
    depths = range(len(origin) + 1) if kind == "plan" else [len(origin)]
    members = (member_at(flow, origin[:depth]) for depth in depths)
    return all(member is not None and kind not in member.rules.approve for member in members)
