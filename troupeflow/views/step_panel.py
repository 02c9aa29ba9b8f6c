"""One step as JSON for `showStep`: what it was asked, what it did and what came of it, also while it runs."""

from typing import Any

from pydantic import BaseModel, NonNegativeInt

from troupeflow.state.paths import is_within, join
from troupeflow.views.history import Attempt, History, Step
from troupeflow.views.inner_steps import page_inside
from troupeflow.views.language import say
from troupeflow.views.panels import LONGEST_TEXT, editable, readable, state_rows
from troupeflow.views.turns import Turn, turns
from troupeflow.views.viewed_run import RecordedRun, ViewedRun, history_of
from troupeflow.views.wording import clipped, dotted, duration, status_words, token_words, value_text

_MOST_READS = 30


class Selection(BaseModel, frozen=True):
    """The step on show. The path of a map that is the whole workflow is empty."""

    step: str
    until: NonNegativeInt | None = None
    """For a step that a replan replaced: the number of the last event about it."""
    start: NonNegativeInt = 0
    only: str = ""
    """With `start`: which of the steps inside it are listed."""


def step_panel(run: ViewedRun, chosen: Selection, read_only: bool = False) -> dict[str, Any]:
    path = chosen.step
    if chosen.until is not None:
        return _replaced(run, chosen, chosen.until)
    panel = _recorded(run, history_of(run), chosen) | {"why": run.reruns.get(path)}
    if read_only:
        return panel
    if path and "/" not in path and run.outline().kind == "map":
        panel["within"] = ""
    workspace = run.workspace
    if path in workspace and (state := run.state_after(path)):
        inside = (workspace[inner] for inner in workspace if is_within(inner, path))
        panel["state"] = state_rows(state, {key for entry in inside for key, _ in entry.updates})
    return panel | {"canFork": True, "instructions": run.instructions(path)}


def _replaced(run: ViewedRun, chosen: Selection, until: int) -> dict[str, Any]:
    history = history_of(run)
    step = history.steps.get(chosen.step)
    attempt = next((each for each in (step.attempts if step else ()) if each.last_seq == until), None)
    plans = [(owner, it.plan) for owner, revisions in history.plans.items() for it in revisions if it.seq == until]
    if attempt and not plans:
        return _recorded(then := run.as_of(until), history_of(then), chosen)
    # This run has only its plan: it never started, or it failed in the fork's parent.
    tasks = {join(owner, each.id): each.task for owner, plan in plans for each in plan.steps}
    heading = _heading(run, chosen, Attempt(0, "failed" if attempt else "replaced", tasks.get(chosen.step, "")))
    return heading | ({"error": str(attempt.error)} if attempt else {})


def _heading(run: RecordedRun, chosen: Selection, attempt: Attempt) -> dict[str, Any]:
    return {
        "run": run.id,
        "path": chosen.step,
        "until": chosen.until,
        "status": attempt.status,
        "statusWords": status_words(attempt.status),
        "task": attempt.task,
    }


def _recorded(run: RecordedRun, history: History, chosen: Selection) -> dict[str, Any]:
    path, workspace = chosen.step, run.workspace
    step, entry = history.steps.get(path), workspace.get(path)
    messages = entry.messages if entry and entry.messages else run.messages(path) if step else []
    attempt = step.last if step else Attempt(0, "done" if entry else "pending")
    seconds = None if attempt.status == "running" else history.seconds(attempt)
    failure = run.failure(path) if attempt.status == "failed" else {}
    given = entry.input if entry else failure.get("input")
    return _heading(run, chosen, attempt) | {
        "figures": dotted(
            say(step.kind) if step else "", "" if seconds is None else duration(seconds), token_words(attempt.usage)
        ),
        "within": path.rpartition("/")[0] or None,
        "reads": step.reads[:_MOST_READS] if step else [],
        "moreReads": max(0, len(step.reads) - _MOST_READS) if step else 0,
        "error": str(attempt.error) if attempt.error else None,
        "traceback": failure.get("traceback"),
        "setbacks": _setbacks(step) if step else [],
        "turns": _clipped(turns(messages) or _calls(attempt)),
        "earlierCalls": _clipped([turn for each in step.attempts[:-1] for turn in _calls(each)] if step else []),
        "input": None if given is None else readable(given),
        "result": editable(entry.value) if entry else None,
        "details": readable(entry.details) if entry and entry.details.keys() - {"edited"} else None,
        "sources": [{"id": source.id, **source.model_dump()} for source in entry.sources] if entry else [],
        "inside": page_inside(run, history, path, chosen.start, chosen.only),
    }


def _clipped(found: list[Turn]) -> list[dict[str, Any]]:
    return [turn._asdict() | {"text": clipped(turn.text, LONGEST_TEXT)} for turn in found]


def _setbacks(step: Step) -> list[str]:
    """Why each earlier try failed."""
    faults = [fault for each in step.attempts for fault in (*(fault for _, fault in each.retries), each.error)]
    return [fault.cause for fault in faults[:-1] if fault]


def _calls(attempt: Attempt) -> list[Turn]:
    """Tool calls that no model's message holds."""
    return [
        Turn("call", value_text(event.arguments), event.tool or "tool")
        if event.type == "tool_called"
        else Turn("result", str(event.error or value_text(event.value)), event.tool or "tool", bool(event.error))
        for event in attempt.tool_events
    ]
