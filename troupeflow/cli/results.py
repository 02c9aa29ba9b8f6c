"""Hands over a finished run's result, and says how far it can be trusted."""

from pathlib import Path

from troupeflow.cli.destination import deliver
from troupeflow.cli.terminal import say
from troupeflow.runs.reporting import checked_report
from troupeflow.runs.run_data import result_text
from troupeflow.runs.stored_run import StoredRun, journal_of
from troupeflow.views.wording import counted, usage_words


def deliver_result(run: StoredRun, path: Path | None, *, remedy: str = "Name another file.") -> None:
    # A workflow that searched nothing may have written HTML itself.
    as_page = path is not None and path.suffix.lower() in (".html", ".htm") and run.has_report
    deliver(run.report("html") if as_page else result_text(run), path, remedy=remedy)


def say_marks(run: StoredRun, *, quiet: bool) -> None:
    """`quiet` leaves out only the good news."""
    if not run.has_report:
        return
    report = checked_report(journal_of(run), run.output)
    if report.notice:
        say("warning: the report cites no source.")
    if count := len(report.marked):
        say(
            f"warning: {counted(count, 'claim')} {'is' if count == 1 else 'are'} marked ⚠. Check before you rely on it."
        )
    elif report.passages and not quiet:
        say(f"{counted(len(report.passages), 'passage')} cited; 0 claims marked.")


def say_reruns(run: StoredRun) -> None:
    for path, why in run.reruns.items():
        say(f"Ran {path}: {why}.")
    saved = f" Saved {usage_words(run.saved)}." if run.saved.calls else ""
    kept = sum(bool(event.inherited) and event.kind in ("agent", "function", "builtin") for event in run.events)
    if run.reruns or kept:
        say(f"Ran {counted(len(run.reruns), 'step')} and kept {kept}.{saved}")
