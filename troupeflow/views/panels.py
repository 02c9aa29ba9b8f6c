"""A run as the JSON that the components in `static/` show. The notebook widget and the web page both send it."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from troupeflow.state.outline import Outline
from troupeflow.state.questions import Question
from troupeflow.state.usage import Budget
from troupeflow.views.history import History
from troupeflow.views.html import to_html
from troupeflow.views.scene_builder import stage
from troupeflow.views.svg import to_svg
from troupeflow.views.timeline import timeline_svg
from troupeflow.views.viewed_run import ViewedRun, history_of
from troupeflow.views.wording import clipped, duration, output_text, usage_words, value_text

# What is only read is clipped. What can be edited never is, or an edit would lose the rest.
LONGEST_TEXT = 50_000
_MOST_RERUNS = 300


def run_panel(
    run: ViewedRun,
    *,
    parent: ViewedRun | None = None,
    queued: bool = False,
    pausing: bool = False,
    limits: Budget | None = None,
    made_by: str | None = None,
) -> dict[str, Any]:
    """For `showRun`. Only `graph`, `timeline`, `report` and `diff` are markup, and the text inside them is escaped.

    `limits` are the host's own. `made_by` names the run's workflow if the host has another, and so can only read it.
    """
    history = history_of(run)
    status = history.status
    outline = run.outline() if made_by is None else Outline(name=made_by, kind="")
    can_go = made_by is None and not queued and status in ("ready", "paused")
    return {
        "id": run.id,
        "name": outline.name,
        "status": status,
        "queued": queued,
        "pausing": pausing and status == "running",
        "readOnly": made_by is not None,
        "seconds": history.seconds_by_now(),
        "time": duration(history.clock) if history.clock else "",
        "usage": usage_words(history.usage),
        "note": "" if queued else history.told,
        "next": list(run.next) if can_go else [],
        "graph": to_svg(stage(outline, history), interactive=True),
        "timeline": timeline_svg(history, interactive=True),
        "questions": [_question(question) for question in run.pending] if can_go else [],
        "budget": _budget(run, limits) if can_go and history.reason == "budget" else None,
        "output": output_text(run.output) if status == "done" else None,
        "report": run.report("html") if status == "done" and run.has_report else None,
        "state": state_rows(run.state) if made_by is None else [],
        "fork": _fork(run, parent, history) if run.parent else None,
        "error": str(history.error) if history.error else None,
    }


def readable(value: Any) -> str:
    return clipped(value_text(value), LONGEST_TEXT)


def editable(value: Any) -> dict[str, Any]:
    return {"text": value_text(value), "isJson": not isinstance(value, str)}


def state_rows(state: Mapping[str, Any], written: Collection[str] = ()) -> list[dict[str, Any]]:
    return [
        {"key": key, "type": type(value).__name__, "text": readable(value), "written": key in written}
        for key, value in state.items()
    ]


def _question(question: Question) -> dict[str, Any]:
    asked = question.model_dump(exclude={"value"}) | {"value": editable(question.value)}
    if asked["kind"] == "tool":
        asked["arguments"] = {name: editable(value) for name, value in question.value.items()}
    return asked


def _budget(run: ViewedRun, limits: Budget | None) -> dict[str, Any]:
    return {"own": dataclasses.asdict(run.own_budget), "most": dataclasses.asdict(limits or Budget())}


def _fork(run: ViewedRun, parent: ViewedRun | None, history: History) -> dict[str, Any]:
    return {
        "parent": run.parent,
        "reruns": list(map(list, run.reruns.items()))[:_MOST_RERUNS],
        "moreReruns": max(0, len(run.reruns) - _MOST_RERUNS),
        "saved": usage_words(run.saved),
        "diff": to_html(parent.diff(run)) if parent and history.status != "running" else None,
    }
