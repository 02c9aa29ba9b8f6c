"""A run's live display in a notebook."""

import re
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, Protocol, Self

from troupeflow.journal.background import submit
from troupeflow.state.diff import Diff
from troupeflow.state.errors import RunFailed, missing_extra
from troupeflow.state.events import Event
from troupeflow.state.questions import AnyAnswer
from troupeflow.views.canvas import static_text
from troupeflow.views.drawing import mimebundle
from troupeflow.views.edits import typed_answers, typed_edits
from troupeflow.views.html import to_html
from troupeflow.views.panels import ViewedRun, run_panel, step_panel

try:
    import anywidget
    import traitlets
except ImportError:
    raise missing_extra("notebook", "The live widget") from None

_SECONDS_BETWEEN_UPDATES = 0.08
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.M)


class DrivenRun(ViewedRun, Protocol):
    def watch(self, callback: Callable[[Event], None], tokens: bool = ...) -> Callable[[], None]: ...
    def pause(self) -> object: ...
    def diff(self, other: Self) -> Diff: ...
    async def astep(self) -> object: ...
    async def aresume(self, answers: Mapping[str, AnyAnswer] | None = ...) -> object: ...
    async def afork(self, edits: Mapping[str, Any] | None = ...) -> Self: ...
    async def acancel(self) -> object: ...


def _as_one_module(name: str, included: set[str]) -> str:
    """anywidget loads a script from memory, where it has no neighbours to import."""
    if name in included:
        return ""
    included.add(name)
    return _IMPORT.sub(lambda found: _as_one_module(found[1], included), static_text(name))


class RunWidget(anywidget.AnyWidget):
    """Shows and drives a run. `run` is the one on show, and `runs` holds the first and each fork made here."""

    _esm = _as_one_module("widget.js", set())
    _css = static_text("theme.css") + static_text("run-view.css")

    # State and not messages, so that a view opened later, or after a reload, shows the same.
    _panel = traitlets.Dict().tag(sync=True)
    _step = traitlets.Any().tag(sync=True)
    _streams = traitlets.Dict().tag(sync=True)
    _problem = traitlets.Unicode().tag(sync=True)

    def __init__(self, run: DrivenRun) -> None:
        super().__init__(_panel=run_panel(run))
        self.run = run
        self.runs = [run]
        self._parents: dict[str, DrivenRun] = {}
        self._selected: str | None = None
        self._tokens: dict[str, list[str]] = {}
        self._changes = threading.Lock()
        self._is_stale = self._is_due = self._is_updating = False
        self._unwatch = run.watch(self._note, tokens=True)
        self.on_msg(lambda widget, action, buffers: self._receive(action))

    def __repr__(self) -> str:
        return f"RunWidget({self.run!r})"

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """With a still picture, for a notebook that is read without its kernel."""
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return data | {"text/html": mimebundle(self.run.outline(), self.run.events)["text/html"]}, metadata

    def close(self) -> None:
        self.__dict__.pop("_unwatch", lambda: None)()
        super().close()

    def _receive(self, action: dict[str, Any]) -> None:
        self._problem = ""
        try:
            self._act(action)
        except Exception as error:  # Nobody reads the traceback of a message handler.
            self._problem = str(error)
        self._refresh()

    def _act(self, action: dict[str, Any]) -> None:
        run = self.run
        match action:
            case {"type": "select", "step": path}:
                self._selected = path
            case {"type": "step"}:
                self._drive(run.astep())
            case {"type": "resume"}:
                self._drive(run.aresume(typed_answers(run.pending, action.get("answers") or {}) or None))
            case {"type": "pause"}:
                run.pause()
            case {"type": "cancel"}:
                self._drive(run.acancel())
            case {"type": "fork", "edits": edits}:
                self._drive(self._fork(typed_edits(run.workspace, edits)))
            case {"type": "open", "run": run_id}:
                self._open(next(each for each in self.runs if each.id == run_id))

    def _drive(self, work: Coroutine[Any, Any, object]) -> None:
        def finished(future: Future[object]) -> None:
            error = None if future.cancelled() else future.exception()
            # A run's failure is in its events, and shown from there.
            if error and not isinstance(error, RunFailed):
                self._problem = str(error)
            self._refresh()

        submit(work).add_done_callback(finished)

    async def _fork(self, edits: dict[str, Any]) -> None:
        parent = self.run
        fork = await parent.afork(edits)
        self._parents[fork.id] = parent
        self.runs.append(fork)
        self._open(fork)

    def _open(self, run: DrivenRun) -> None:
        self._unwatch()
        with self._changes:
            self.run, self._tokens = run, {}
        self._unwatch = run.watch(self._note, tokens=True)

    def _note(self, event: Event) -> None:
        """Called on the loop that drives the run, so it leaves the drawing to another thread."""
        with self._changes:
            if event.type == "token":
                self._tokens.setdefault(event.step or "", []).append(event.text or "")
            else:
                self._tokens.pop(event.step or "", None)
        self._refresh(only_tokens=event.type == "token")

    def _refresh(self, only_tokens: bool = False) -> None:
        with self._changes:
            self._is_due, self._is_stale = True, self._is_stale or not only_tokens
            if not self._is_updating:
                self._is_updating = True
                threading.Thread(target=self._keep_up, name="troupeflow-widget", daemon=True).start()

    def _keep_up(self) -> None:
        while True:
            with self._changes:
                if not self._is_due:
                    self._is_updating = False
                    return
                is_stale, self._is_due, self._is_stale = self._is_stale, False, False
                streams = {path: "".join(pieces) for path, pieces in self._tokens.items() if path == self._selected}
            try:
                self._update(is_stale, streams)
            except Exception as error:
                self._problem = f"The display could not be updated: {error}"
            time.sleep(_SECONDS_BETWEEN_UPDATES)

    def _update(self, is_stale: bool, streams: dict[str, str]) -> None:
        if is_stale:
            run, selected = self.run, self._selected
            panel = run_panel(run) | {"runs": [each.id for each in self.runs]}
            if (parent := self._parents.get(run.id)) and panel["status"] != "running":
                panel["diff"] = to_html(parent.diff(run))
            self._panel = panel
            self._step = step_panel(run, selected) if selected else None
        self._streams = streams
