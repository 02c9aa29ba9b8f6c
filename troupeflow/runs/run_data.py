"""A stored run as the command line and the server hand it out."""

from typing import Any

from troupeflow.journal.store import Head
from troupeflow.runs.run import Run
from troupeflow.runs.stored_run import StoredRun, journal_of
from troupeflow.state.values import as_data
from troupeflow.views.wording import output_text

_ENTRY_FIELDS = ("value", "author", "reads", "version", "usage", "details", "updates")


def head_data(head: Head) -> dict[str, Any]:
    return {"id": head.run_id} | head.model_dump(include={"status", "created", "workflow", "task", "parent"})


def run_data(run: StoredRun) -> dict[str, Any]:
    return head_data(journal_of(run).head) | {
        "status": run.status,
        "thread": run.thread,
        "seq": journal_of(run).announced,
        "task": as_data(run.task),
        "output": as_data(run.output) if run.status == "done" else None,
        "error": as_data(run.error.fault()) if run.error else None,
        "plan": as_data(run.plan),
        "usage": as_data(run.usage),
        "pending": as_data(run.pending),
        "state": as_data(run.state) if isinstance(run, Run) else None,  # Only the workflow has the reducers.
        "workspace": {
            path: {field: as_data(getattr(entry, field)) for field in _ENTRY_FIELDS}
            for path, entry in run.workspace.items()
        },
    }


def result_text(run: StoredRun) -> str:
    return run.report() if run.has_report else output_text(run.output)
