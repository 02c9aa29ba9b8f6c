"""Stored runs and their steps, as text and as JSON."""

import shutil
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from langchain_core.messages import AIMessage

from troupeflow.cli import questions
from troupeflow.cli.columns import columns
from troupeflow.cli.kept_runs import KeptRun
from troupeflow.journal.store import Head
from troupeflow.runs.run_data import result_text
from troupeflow.state.errors import UsageError
from troupeflow.state.text import shorten
from troupeflow.state.values import as_data, as_text
from troupeflow.views.history import History
from troupeflow.views.wording import MARKS, dotted, duration, status_words, token_words, usage_words, value_text


def runs_table(heads: Sequence[Head]) -> str:
    rows = [[head.run_id, _status(head), _when(head), head.workflow, head.task] for head in heads]
    return columns([["ID", "STATUS", "STARTED", "WORKFLOW", "TASK"], *rows], _width())


def run_text(run: KeptRun, resume: str) -> str:
    recipe = run.head.recipe or {}
    made_of = [str(recipe[key]) for key in ("flow", "docs", "model") if recipe.get(key)]
    facts = [
        ["Run", run.id],
        ["Task", shorten(as_text(run.task), 500)],
        ["Workflow", dotted(run.head.workflow, *made_of)],
        ["Status", dotted(run.status, run.pause[1] if run.pause[0] == "budget" else "")],
        ["Started", _when(run.head)],
        ["Used", dotted(duration(run.seconds), usage_words(run.usage))],
    ]
    parts = [columns(facts), _steps(run), *map(questions.worded, run.pending)]
    if run.error:
        parts.append(f"Error: {run.error}")
    if run.status == "done":
        parts.append(result_text(run))
    elif run.status != "running":
        parts.append(f"Resume with: {resume}")
    return "\n\n".join(filter(None, parts))


def step_text(run: KeptRun, path: str) -> str:
    data = step_data(run, path)
    sections = [(name.capitalize(), data[name]) for name in ("task", "input")]
    sections += [(f"Message ({message['role']})", message["text"]) for message in data["messages"]]
    sections += [("Error", data["error"]), ("Result", data["value"]), ("Sources", "\n".join(data["sources"]))]
    return "\n\n".join(f"── {title}\n{value_text(body)}" for title, body in sections if body not in (None, ""))


def step_data(run: KeptRun, path: str) -> dict[str, Any]:
    steps, entry = History(run.drawn_events).steps, run.workspace.get(path)
    if entry is None and path not in steps:
        remedy = f"Its steps are: {shorten(', '.join(filter(None, steps)), 300) or 'none yet'}."
        raise UsageError(f"run '{run.id}' has no step '{path}'", remedy)
    last = steps[path].last if path in steps else None
    messages = []
    for message in entry.messages if entry else run.messages(path):
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        lines = [str(message.text), *(f"→ {call['name']}({as_text(call['args'])})" for call in calls)]
        messages.append({"role": message.type, "text": "\n".join(filter(None, lines))})
    return {
        "step": path,
        "task": last and (last.task or None),
        "input": as_data(entry.input) if entry else None,
        "messages": messages,
        "error": str(last.error) if last and last.error else None,
        "value": as_data(entry.value) if entry else None,
        "sources": list(dict.fromkeys(source.location for source in entry.sources)) if entry else [],
    }


def _steps(run: KeptRun) -> str:
    history, workspace, rows = History(run.drawn_events), run.workspace, []
    for path, step in history.current_steps().items():
        for attempt in step.attempts if path else ():
            is_paid_for = attempt.spans and token_words(attempt.usage)
            if not (attempt is step.last or attempt.status == "failed" or is_paid_for):
                continue
            seconds, entry = history.seconds(attempt), workspace.get(path) if attempt is step.last else None
            status = "paused" if attempt.status == "running" and run.status != "running" else attempt.status
            gist = as_text(entry.value) if entry else attempt.error.cause if attempt.error else ""
            spent = dotted("" if seconds is None else duration(seconds), token_words(attempt.usage))
            rows.append([f"{MARKS[status]} {path}", status_words(status), spent, shorten(gist, 100)])
    return columns(rows, _width()) if rows else ""


def _status(head: Head) -> str:
    return f"paused:{head.reason}" if head.status == "paused" and head.reason else head.status


def _when(head: Head) -> str:
    return datetime.fromtimestamp(head.created).strftime("%Y-%m-%d %H:%M")


def _width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None
