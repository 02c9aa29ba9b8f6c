"""The steps inside a step as rows. A map's picture is one box, so this is how its items are reached."""

from collections import Counter
from typing import Any

from troupeflow.state.text import shorten
from troupeflow.state.values import as_text
from troupeflow.state.workspace import Entry
from troupeflow.views.history import History, Step
from troupeflow.views.viewed_run import RecordedRun
from troupeflow.views.wording import status_words

ROWS_A_PAGE = 50


def steps_inside(history: History, path: str) -> list[Step]:
    return list(history.current_steps(inside=path).values())


def rows_of(run: RecordedRun, steps: list[Step], longest: int) -> list[dict[str, Any]]:
    workspace = run.workspace
    return [_row(run, step, workspace.get(step.path), longest) for step in steps]


def _row(run: RecordedRun, step: Step, entry: Entry | None, longest: int) -> dict[str, Any]:
    error = step.last.error
    given = entry.input if entry else run.failure(step.path).get("input") if error else step.last.asked_input
    return {
        "path": step.path,
        "status": step.last.status,
        "statusWords": status_words(step.last.status),
        "input": "" if given is None else shorten(as_text(given), longest),
        "result": shorten(error.cause if error else as_text(entry.value) if entry else "", longest),
    }


def page_inside(run: RecordedRun, history: History, path: str, start: int, only: str) -> dict[str, Any] | None:
    """One page of rows, from the number `start` on, of the steps whose status is `only` if that is given."""
    if not (steps := steps_inside(history, path)):
        return None
    counts = Counter(step.last.status for step in steps)
    only = only if only in counts else ""
    chosen = [step for step in steps if only in ("", step.last.status)]
    start = start if start < len(chosen) else 0
    return {
        "counts": [[status, f"{count:,} {status_words(status)}"] for status, count in counts.most_common()],
        "only": only,
        "total": len(chosen),
        "start": start,
        "size": ROWS_A_PAGE,
        "rows": rows_of(run, chosen[start : start + ROWS_A_PAGE], 120),
    }
