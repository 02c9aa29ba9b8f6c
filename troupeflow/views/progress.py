"""A run's progress, and a batch's, in a terminal."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Self

from rich import progress as bars
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from troupeflow.state.events import Event
from troupeflow.state.paths import join
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text
from troupeflow.views.history import LEAF_KINDS, History
from troupeflow.views.wording import MARKS, counted, dotted, duration, printable, token_words, usage_words

_LONGEST_LINE = 300


def terminal_text(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot move the cursor or recolour a terminal."""
    return printable(text)


def _line(mark: str, style: str, name: str, words: str = "", indent: int = 0) -> Text:
    name, words = (terminal_text(shorten(text, _LONGEST_LINE)) for text in (name, words))
    return Text.assemble(" " * indent, (f"{mark} ", style), (name, "bold"), (f"  {words}" if words else "", "dim"))


def _own_task(path: str, task: str | None) -> str:
    """The task of a member that stands in for a built-in step is that step's whole prompt."""
    return "" if not task or path.rpartition("/")[0].rpartition("/")[2].startswith("@") else task


def _call(event: Event) -> str:
    arguments = event.arguments
    only = next(iter(arguments.values())) if isinstance(arguments, dict) and len(arguments) == 1 else arguments
    return f"{event.tool}({shorten(as_text(only), 80) if only else ''})"


class Progress:
    """Prints what has happened. A terminal also shows, below that, the steps that are running."""

    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console(stderr=True)
        self._history = History()
        self._running: dict[str, float] = {}
        self._spinner = Spinner("dots", style="blue")
        # Rich redraws from a thread of its own.
        self._lock = threading.Lock()
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            # Left alone, Rich would send what a step prints to stdout here, to stderr.
            self._live = Live(
                console=self._console, get_renderable=self._now, transient=True, redirect_stdout=sys.stdout.isatty()
            )
            self._live.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def show(self, event: Event) -> None:
        if event.type == "token":
            return
        with self._lock:
            self._history.add(event)
            if event.type == "step_started" and event.step and event.kind in LEAF_KINDS:
                self._running[event.step] = time.monotonic()
            steps = self._history.steps
            self._running = {path: at for path, at in self._running.items() if steps[path].last.status == "running"}
        for line in self._lines(event):
            self._console.print(line, soft_wrap=True)

    def _lines(self, event: Event) -> list[Text]:
        path, history = event.step or "", self._history
        cause = event.error.cause if event.error else ""
        match event.type:
            case "plan_created" | "plan_revised":
                return self._plan(event)
            case "step_started" if not self._live and event.kind in LEAF_KINDS:
                return [_line(MARKS["running"], "blue", path, _own_task(path, event.task))]
            case "tool_called":
                return [_line("→", "dim", path, _call(event))]
            case "tool_returned" if event.error:
                return [_line("!", "yellow", path, f"{event.tool}: {cause}")]
            case "step_retried":
                return [_line("↻", "yellow", path, f"try {event.attempt}, after: {cause}")]
            case "step_completed" if not event.inherited:
                seconds = history.seconds(attempt := history.steps[path].last)
                figures = dotted("" if seconds is None else duration(seconds), token_words(attempt.usage))
                if path.rpartition("/")[2].startswith("@reflect"):
                    figures = dotted(figures, shorten(as_text(event.value), 160))
                return [_line(MARKS["done"], "green", path, figures)]
            case "step_failed":
                spent = token_words(history.steps[path].last.usage) if path else ""
                return [_line(MARKS["failed"], "red", path, dotted(f"failed: {cause}", spent))]
            case "step_cancelled":
                return [_line(MARKS["cancelled"], "dim", path, "cancelled")]
            case "step_compensated":
                told = f"could not be undone: {cause}" if cause else "undone"
                return [_line(MARKS["undone"], "yellow", path, f"{event.tool}: {told}" if event.tool else told)]
            case "question_asked" if event.question:
                return [_line("?", "yellow", path or "the run", f"needs an answer ({event.question.kind})")]
            case "run_paused" | "run_completed" | "run_failed" | "run_cancelled":
                style = {"done": "green", "failed": "red"}.get(history.status, "yellow")
                words = dotted(history.told, duration(history.clock), usage_words(history.usage))
                return [_line(MARKS[history.status], style, history.status.capitalize(), words)]
        return []

    def _plan(self, event: Event) -> list[Text]:
        revisions = self._history.plans.get(event.step or "")
        if not revisions:
            return []
        steps, owner = revisions[-1].plan.steps, f" of {event.step}" if event.step else ""
        if len(revisions) == 1:
            lines = [_line("◆", "magenta", f"Plan{owner}", counted(len(steps), "step"))]
        else:
            replaced = revisions[-1].replaced
            steps = [step for step in steps if step.id in replaced or step not in revisions[-2].plan.steps]
            words = f"replaces {', '.join(replaced)}" if replaced else ""
            lines = [_line("◆", "yellow", f"Replan {len(revisions) - 1}{owner}", words)]
        for step in steps:
            needs = f" (after {shorten(', '.join(step.needs), 80)})" if step.needs else ""
            lines.append(_line(MARKS["pending"], "dim", step.id, shorten(step.task, 160) + needs, indent=2))
        return lines

    def _now(self) -> RenderableType:
        with self._lock:
            history, now = self._history, time.monotonic()
            room = max(1, self._console.height - 4)
            table = Table.grid(padding=(0, 1))
            for path, started in list(self._running.items())[:room]:
                attempt = history.steps[path].last
                calls = [each for each in attempt.tool_events[-1:] if each.type == "tool_called"]
                doing = _call(calls[0]) if calls else _own_task(path, attempt.task)
                line = _line("", "", path, dotted(f"{now - started:.0f} s", doing))
                line.no_wrap, line.overflow = True, "ellipsis"
                line.truncate(max(1, self._console.width - 3), overflow="ellipsis")
                table.add_row(self._spinner, line[1:])
            paths = [join(owner, step.id) for owner, plans in history.plans.items() for step in plans[-1].plan.steps]
            done = sum(path in history.steps and history.steps[path].last.status == "done" for path in paths)
            hidden = len(self._running) - room
            total = dotted(f"{hidden} more running" * (hidden > 0), f"{done} of {len(paths)} steps done" * bool(paths))
            return Group(table, Text(total, "dim")) if total and history.status == "running" else table


@contextmanager
def batch_bar(total: int) -> Iterator[Callable[[bool], None]]:
    """Gives `advance(failed)`, to call as each task ends. Draws nothing into a pipe or a log."""
    console = Console(stderr=True)
    done = failures = 0
    with _notebook_bar(total) if console.is_jupyter else _terminal_bar(total, console) as redraw:

        def advance(failed: bool = False) -> None:
            nonlocal done, failures
            done, failures = done + 1, failures + failed
            redraw(done, f"{failures:,} failed" if failures else "")

        yield advance


@contextmanager
def _terminal_bar(total: int, console: Console) -> Iterator[Callable[[int, str], None]]:
    if not console.is_terminal:
        yield lambda done, failures: None
        return
    columns = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn(elapsed_when_finished=True))
    with bars.Progress(
        *columns, "[red]{task.description}", console=console, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, failures: bar.update(task, completed=done, description=failures)


@contextmanager
def _notebook_bar(total: int) -> Iterator[Callable[[int, str], None]]:
    """Rich's bar needs ipywidgets there, and leaves nothing in a saved notebook."""
    from IPython.display import display

    def bundle(done: int, failures: str) -> dict[str, str]:
        words = dotted(f"{done:,} of {total:,}", failures)
        return {"text/plain": words, "text/html": f'<progress value="{done}" max="{total}"></progress> {words}'}

    handle = display(bundle(0, ""), raw=True, display_id=True)  # type: ignore[no-untyped-call]
    latest, shown_at = bundle(0, ""), 0.0

    def redraw(done: int, failures: str) -> None:
        nonlocal latest, shown_at
        latest = bundle(done, failures)
        # Jupyter drops output that comes too fast.
        if time.monotonic() - shown_at > 0.1:
            shown_at = time.monotonic()
            handle.update(latest, raw=True)

    try:
        yield redraw
    finally:
        handle.update(latest, raw=True)
