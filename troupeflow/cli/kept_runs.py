"""Opens the runs in a checkpointer."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from troupeflow.cli.next_command import larger_budget
from troupeflow.cli.options import DEFAULT_CHECKPOINTER
from troupeflow.journal.background import blocking
from troupeflow.journal.journal import Journal
from troupeflow.journal.opening import open_store
from troupeflow.journal.store import Head, Store
from troupeflow.runs.stored_run import StoredRun
from troupeflow.runs.tasks import checked_id
from troupeflow.state.errors import RunNotFound
from troupeflow.state.events import Event


class KeptRun(StoredRun):
    """A run as the command line reads it, without importing anything that it names."""

    @classmethod
    def read(cls, store: Store, run_id: str) -> "KeptRun":
        run = cls(blocking(Journal.open(store, checked_id(run_id))))
        blocking(run.arefresh())
        return run

    @property
    def head(self) -> Head:
        return self._journal.head

    @property
    def drawn_events(self) -> Sequence[Event]:
        return self._to_draw(self.events)

    @property
    def limits(self) -> dict[str, Any]:
        return {name: limit for name, limit in (self._journal.ledger.budget or {}).items() if limit is not None}

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self._journal.ledger.spans)

    @property
    def pause(self) -> tuple[str, str]:
        """The reason for it, and that as a sentence."""
        ending = self._journal.ledger.ending if self._journal.ledger.status == "paused" else {}
        return ending.get("reason", ""), ending.get("text", "")

    def options_to_go_on(self) -> list[str]:
        """What `resume` needs, if a budget stopped the run."""
        usage = self.usage
        spent = {"tokens": usage.tokens, "calls": usage.calls, "cost": usage.cost, "seconds": self.seconds}
        return larger_budget(self.limits, spent) if self.pause[0] == "budget" else []


def expect_no_classes() -> None:
    """For a command that only prints a run. It imports none of the user's classes, and shows their values as JSON."""
    warnings.filterwarnings("ignore", "the class .* has not been imported")


def store_to_write(checkpointer: str) -> Store:
    store = open_store(checkpointer)
    ignore = Path(DEFAULT_CHECKPOINTER).with_name(".gitignore")
    if checkpointer == DEFAULT_CHECKPOINTER and not ignore.exists():
        ignore.write_text("*\n", encoding="utf-8")  # Runs hold passages of private documents.
    return store


def store_to_read(checkpointer: str) -> Store:
    if checkpointer == DEFAULT_CHECKPOINTER and not os.path.exists(checkpointer):
        remedy = "Go to the folder where the run was started, or add --checkpointer."
        raise RunNotFound(f"no runs are kept in {os.getcwd()}", remedy)
    return open_store(checkpointer, create=False)


def standing_heads(store: Store, limit: int, status: str | None) -> list[Head]:
    """Newest first. One whose driver died is paused, although it is stored as running."""
    stored = store.wait_for(lambda: store.heads(limit, status=status) if status else store.heads(limit))
    if status:  # Whatever is stored as running may have come to any status.
        stored = [head for head in stored if head.status != "running"]
        stored += store.wait_for(lambda: store.heads(status="running"))
    heads = []
    for head in sorted(stored, key=lambda head: head.cursor, reverse=True):
        if head.status == "running" and not store.wait_for(store.is_driven, head.run_id):
            stands = KeptRun.read(store, head.run_id).status
            head = head.model_copy(update={"status": stands, "reason": "interrupted" if stands == "paused" else None})
        if status in (None, head.status):
            heads.append(head)
    return heads[:limit]
