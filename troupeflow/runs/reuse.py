"""Finds the stored run that `reuse=True` forks."""

from troupeflow.engine import passed
from troupeflow.journal.head import Head
from troupeflow.journal.journal import Journal
from troupeflow.journal.ledger import Ledger
from troupeflow.journal.packing import Record
from troupeflow.journal.store import Store
from troupeflow.runs.changes import Definitions, warn_of
from troupeflow.runs.setup import Setup
from troupeflow.runs.tasks import task_key
from troupeflow.state.errors import RunNotFound, UsageError


async def newest_on_task(store: Store | None, head: Head, creation: Record) -> Journal | None:
    if store is None:
        raise UsageError(
            "reuse=True has no stored runs to look in", 'Pass a checkpointer, such as checkpointer="runs.db".'
        )
    for limit in (1, None):  # The newest will nearly always do.
        for found in await store.call(store.heads_on_task, head, limit):
            try:
                journal = await Journal.open(store, found.run_id)
            except RunNotFound:  # It has been deleted meanwhile.
                continue
            if task_key(journal.ledger.creation) == task_key(creation):
                return journal
    return None


def warn_of_kept(ledger: Ledger, parent: str) -> None:
    """Say what makes a fork differ from a fresh run, since whoever asked for `reuse` may not know its run."""
    entries = [(path, entry) for path, entry in ledger.finished() if not entry.get("note")]
    edited = {path: "edited by hand" for path, entry in entries if entry["details"].get("edited")}
    for name, question in ledger.questions.items():
        is_kept = question["kind"] == "before" and ledger.trace(question["step"]).entry
        if is_kept and ledger.answers.get(name, {}).get("action") == "edit":
            edited[question["step"] or "the task"] = "its input was edited by hand"
    if edited:
        warn_of(f"run '{parent}' is reused with its edits", edited, "For a fresh run, leave out `reuse`.")
    if old := {path: "no fingerprint" for path, entry in entries if not entry.get("definition")}:
        what = f"run '{parent}' has steps from an earlier release, which are kept even if they have changed"
        warn_of(what, old, "To be sure, leave out `reuse` once.")


def warn_of_uncompared(ledger: Ledger, now: Definitions, setup: Setup) -> None:
    """With no run's id in it, so that Python shows it once."""
    remedy = "If it has changed, leave out `reuse`."
    unseen = {"store": remedy} if setup.store is not None else {}
    if setup.deps is not None and not hasattr(type(setup.deps), "fingerprint_parts"):
        unseen[passed.DEPS] = f"{remedy} To have it compared, give its class a `fingerprint_parts` method."
    kept = [entry for path, entry in ledger.finished() if not entry.get("note")]
    for aspect, advice in unseen.items():
        if readers := {it["author"]: "may read it" for it in kept if now.may_read(it["origin"], aspect)}:
            warn_of(f"reuse=True keeps steps without comparing `{aspect.strip('`')}`", readers, advice)
