"""The JSON that the components in `static/` show. The notebook widget and the web page both send it."""

from collections.abc import Sequence
from typing import Any, Protocol

from langchain_core.messages import BaseMessage

from troupeflow.state.events import Event
from troupeflow.state.outline import Outline
from troupeflow.state.questions import Question
from troupeflow.state.workspace import Workspace
from troupeflow.views.history import Attempt, History, Step
from troupeflow.views.scene_builder import stage
from troupeflow.views.svg import to_svg
from troupeflow.views.timeline import timeline_svg
from troupeflow.views.turns import Turn, turns
from troupeflow.views.wording import (
    clipped,
    dotted,
    duration,
    output_text,
    status_words,
    token_words,
    usage_words,
    value_text,
)

# What is only read is clipped. What can be edited never is, or an edit would lose the rest.
_LONGEST_TEXT = 50_000


class ViewedRun(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def events(self) -> Sequence[Event]: ...
    @property
    def workspace(self) -> Workspace: ...
    @property
    def pending(self) -> Sequence[Question]: ...
    @property
    def next(self) -> Sequence[str]: ...
    def outline(self) -> Outline: ...
    def messages(self, path: str) -> Sequence[BaseMessage]: ...


def run_panel(run: ViewedRun) -> dict[str, Any]:
    """For `showRun`. Only `graph` and `timeline` are markup, and the text inside them is escaped."""
    status, outline, history = run.status, run.outline(), _history(run)
    return {
        "id": run.id,
        "name": outline.name,
        "status": status,
        "figures": dotted(duration(history.clock) if history.clock else "", usage_words(history.usage)),
        "note": "" if run.pending else history.note,
        "next": list(run.next) if status in ("ready", "paused") else [],
        "running": [path for path, step in history.steps.items() if step.last.status == "running"],
        "graph": to_svg(stage(outline, history), interactive=True),
        "timeline": timeline_svg(history, interactive=True),
        "questions": [
            {"id": question.id, "step": question.step, "kind": question.kind, "value": _editable(question.value)}
            for question in run.pending
        ],
        "output": output_text(history.output) if history.status == "done" else None,
        "error": str(history.error) if history.error else None,
    }


def step_panel(run: ViewedRun, path: str) -> dict[str, Any]:
    """For `showStep`: what a step was asked, what it did and what came of it, also while it runs."""
    history, workspace = _history(run), run.workspace
    step = history.steps.get(path)
    entry = workspace.get(path)
    messages = entry.messages if entry and entry.messages else run.messages(path) if step else []
    attempt = step.last if step else Attempt(0, "done" if entry else "pending")
    seconds = None if attempt.status == "running" else history.seconds(attempt)
    return {
        "run": run.id,
        "path": path,
        "status": attempt.status,
        "statusWords": status_words(attempt.status),
        "figures": dotted(
            step.kind if step else "", "" if seconds is None else duration(seconds), token_words(attempt.usage)
        ),
        "task": attempt.task,
        "reads": step.reads if step else [],
        "error": str(attempt.error) if attempt.error else None,
        "setbacks": _setbacks(step) if step else [],
        "turns": _clipped(turns(messages) or _calls(attempt)),
        "earlierCalls": _clipped([turn for each in step.attempts[:-1] for turn in _calls(each)] if step else []),
        "input": _readable(entry.input) if entry and entry.input is not None else None,
        "result": _editable(entry.value) if entry else None,
        "details": _readable(entry.details) if entry and entry.details.keys() - {"edited"} else None,
        "sources": [{"id": source.id, **source.model_dump()} for source in entry.sources] if entry else [],
    }


def _history(run: ViewedRun) -> History:
    history = History(run.events)
    if run.status == "paused":
        history.halt("paused")  # A driver that died left no event to say so.
    return history


def _clipped(found: list[Turn]) -> list[dict[str, Any]]:
    return [turn._asdict() | {"text": clipped(turn.text, _LONGEST_TEXT)} for turn in found]


def _readable(value: Any) -> str:
    return clipped(value_text(value), _LONGEST_TEXT)


def _editable(value: Any) -> dict[str, Any]:
    return {"text": value_text(value), "isJson": not isinstance(value, str)}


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
