"""The steps inside a step as rows. A map's picture is one box, so this is how its items are reached."""

from collections import Counter
from typing import Any

from troupeflow.state.values import as_text, shorten
from troupeflow.state.workspace import Workspace
from troupeflow.views.history import History, Step
from troupeflow.views.wording import status_words

ROWS_A_PAGE = 50


def steps_inside(history: History, path: str) -> list[Step]:
    return [step for inner, step in history.steps.items() if inner.rpartition("/")[0] == path]


def row_of(step: Step, workspace: Workspace, longest: int) -> dict[str, Any]:
    entry, error = workspace.get(step.path), step.last.error
    return {
        "path": step.path,
        "status": step.last.status,
        "statusWords": status_words(step.last.status),
        "input": shorten(as_text(entry.input), longest) if entry and entry.input is not None else "",
        "result": shorten(error.cause if error else as_text(entry.value) if entry else "", longest),
    }


def page_inside(history: History, workspace: Workspace, path: str, start: int, only: str) -> dict[str, Any] | None:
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
        "rows": [row_of(step, workspace, 120) for step in chosen[start : start + ROWS_A_PAGE]],
    }
