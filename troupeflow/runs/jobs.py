"""A request to drive a run later or elsewhere, and its carrying out."""

from dataclasses import dataclass
from typing import Self

from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import journal_of


@dataclass(frozen=True)
class Job:
    run_id: str
    after: int
    """How many events the run had when it was asked for."""
    permits: int | None = None
    """1 for a step; `None` drives to the end or the next pause."""

    @classmethod
    def of(cls, run: Run, permits: int | None = None) -> Self:
        return cls(run.id, journal_of(run).announced, permits)

    def is_spent(self, run: Run) -> bool:
        """The run has come to rest since, so driving it would undo a pause or a cancel, or repeat a failure."""
        return journal_of(run).announced > self.after and not was_cut_short(run)


def was_cut_short(run: Run) -> bool:
    """It is being driven, or its driver died or was stopped. No person, question or budget paused it."""
    ledger = journal_of(run).ledger
    return ledger.status == "running" or ledger.ending.get("reason") == "interrupted"
