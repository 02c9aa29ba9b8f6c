"""A run's live display in a notebook."""

import json
import re
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, Protocol, Self

from troupeflow.journal.background import submit
from troupeflow.state.errors import RunFailed, missing_extra
from troupeflow.state.events import Event
from troupeflow.state.questions import AnyAnswer
from troupeflow.state.usage import Budget
from troupeflow.views.activity import Activity
from troupeflow.views.canvas import static_text
from troupeflow.views.edits import typed_answers, typed_edits
from troupeflow.views.language import speaking
from troupeflow.views.panels import run_panel
from troupeflow.views.run_display import run_bundle
from troupeflow.views.step_panel import Selection, step_panel
from troupeflow.views.viewed_run import ViewedRun

try:
    import anywidget
    import traitlets
    from comm import get_comm_manager
    from IPython.display import display

    from troupeflow.views.kernel_interrupts import tell_of_interrupts
except ImportError:
    raise missing_extra("notebook", "The live widget") from None

_SECONDS_BETWEEN_UPDATES = 0.08
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.M)
_VIEW = "application/vnd.jupyter.widget-view+json"
# In JupyterLab, of the widget's output and the still one after it, only the one that works is shown.
_ONE_OR_THE_OTHER = (
    "<style>.jp-OutputArea-child:has(+ * .tf-still):not(:has(.tf-run)),"
    ".jp-OutputArea-child:has(.tf-run) + :has(.tf-still){display:none}</style>"
)

_display: Callable[..., object] = display
_Answers = Mapping[str, AnyAnswer] | None


class DrivenRun(ViewedRun, Protocol):
    def watch(self, callback: Callable[[Event], None], tokens: bool = ...) -> Callable[[], None]: ...
    def pause(self) -> object: ...
    async def astep(self, answers: _Answers = ..., *, budget: Budget | None = ...) -> object: ...
    async def aresume(self, answers: _Answers = ..., *, budget: Budget | None = ...) -> object: ...
    async def afork(self, edits: Mapping[str, Any] | None, *, instructions: Mapping[str, str] | None) -> Self: ...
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
    _id = traitlets.Unicode().tag(sync=True)

    def __init__(self, run: DrivenRun) -> None:
        super().__init__(_panel=run_panel(run))
        self.run = run
        self.runs = [run]
        self._id = self.model_id
        self._still_of: tuple[object, ...] | None = None
        self._activities: dict[str, Activity] = {}
        self._unwatch: list[Callable[[], None]] = []
        self._driving: dict[str, Future[object]] = {}
        self._selected: Selection | None = None
        self._language = "en"
        self._changes = threading.Lock()
        self._is_due = self._is_updating = False
        self._drawn: tuple[object, ...] = ()
        self._follow(run)
        self.on_msg(lambda widget, message, buffers: self._receive(json.loads(message)))
        get_comm_manager().register_target(f"troupeflow-{self._id}", self._receive_past_cell)
        tell_of_interrupts(self)

    def __repr__(self) -> str:
        return f"RunWidget({self.run!r})"

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return data | {"text/html": run_bundle(self.run)["text/html"]}, metadata

    def _ipython_display_(self) -> None:
        """Two outputs: the widget, and a still display that follows the run, which is what a saved notebook shows."""
        data, _ = super()._repr_mimebundle_() or ({}, {})
        _display({_VIEW: data[_VIEW], "text/plain": ""}, raw=True)
        self._publish_still(update=False)

    def close(self) -> None:
        if "_unwatch" in self.__dict__:
            get_comm_manager().unregister_target(f"troupeflow-{self._id}", self._receive_past_cell)
        for unwatch in self.__dict__.pop("_unwatch", ()):
            unwatch()
        super().close()

    def interrupt(self) -> None:
        """Stop the runs that the buttons started, as interrupting the kernel does. Each can be resumed."""
        for driving in list(self._driving.values()):
            driving.cancel()

    def _receive(self, action: dict[str, Any]) -> None:
        """The view sends no more of a kind until it hears that the last was taken or refused."""
        if action["type"] != "language":
            self._problem = ""
        try:
            forking = self._act(action)
        except Exception as error:  # Nobody reads the traceback of a message handler.
            self._problem = str(error)
            self._acknowledge(action, False)
        else:
            if forking:
                forking.add_done_callback(lambda done: self._acknowledge(action, not done.exception()))
            else:
                self._acknowledge(action, True)
        self._refresh()

    def _receive_past_cell(self, comm: Any, opening: dict[str, Any]) -> None:
        self._receive(json.loads(opening["content"]["data"]["action"]))
        comm.close()

    def _acknowledge(self, action: dict[str, Any], taken: bool) -> None:
        self.send({"ticket": action.get("ticket"), "taken": taken})

    def _act(self, action: dict[str, Any]) -> Future[object] | None:
        run = self.run
        match action:
            case {"type": "language", "language": language}:
                self._language = language
            case {"type": "select", "step": path}:
                self._selected = None if path is None else Selection.model_validate(action)
            case {"type": "step" | "resume" as kind} if run.id not in self._driving or self._driving[run.id].done():
                answers = typed_answers(run, action.get("answers") or {}) or None
                budget = Budget(**action["budget"]) if "budget" in action else None
                drive = run.astep if kind == "step" else run.aresume
                self._driving[run.id] = self._start(drive(answers, budget=budget))
            case {"type": "pause"}:
                run.pause()
                self._activities[run.id].is_pausing = True
            case {"type": "cancel"}:
                self._start(run.acancel())
            case {"type": "fork"}:
                return self._start(self._fork(typed_edits(run, action.get("edits") or {}), action.get("instructions")))
            case {"type": "open", "run": run_id}:
                self.run = self._made_here(run_id) or run
        return None

    def _start(self, work: Coroutine[Any, Any, object]) -> Future[object]:
        def finished(future: Future[object]) -> None:
            error = None if future.cancelled() else future.exception()
            # A run's failure is in its events, and shown from there.
            if error and not isinstance(error, RunFailed):
                self._problem = str(error)
            self._refresh()

        future = submit(work)
        future.add_done_callback(finished)
        return future

    async def _fork(self, edits: dict[str, Any], instructions: dict[str, str] | None) -> None:
        fork = await self.run.afork(edits, instructions=instructions)
        self._follow(fork)
        self.runs.append(fork)
        self.run = fork

    def _made_here(self, run_id: str | None) -> DrivenRun | None:
        return next((run for run in self.runs if run.id == run_id), None)

    def _follow(self, run: DrivenRun) -> None:
        activity = self._activities[run.id] = Activity()

        def note(event: Event) -> None:
            """Called on the loop that drives the run, so it leaves the drawing to another thread."""
            activity.note(event)
            self._refresh()

        self._unwatch.append(run.watch(note, tokens=True))

    def _refresh(self) -> None:
        with self._changes:
            self._is_due = True
            if not self._is_updating:
                self._is_updating = True
                threading.Thread(target=self._keep_up, name="troupeflow-widget", daemon=True).start()

    def _keep_up(self) -> None:
        while True:
            with self._changes:
                # A running run also records what is no event, such as a prompt.
                if not self.comm or not (self._is_due or self.run.status == "running"):
                    self._is_updating = False
                    return
                self._is_due = False
            started = time.monotonic()
            try:
                self._update()
            except Exception as error:
                self._problem = f"The display could not be updated: {error}"
            # Drawing a large run leaves it at least half the processor.
            time.sleep(max(_SECONDS_BETWEEN_UPDATES, time.monotonic() - started))

    def _update(self) -> None:
        run, chosen, drawn = self.run, self._selected, self._drawn
        activity = self._activities[run.id]
        standing = (run.id, run.revision, run.status, activity.is_pausing, self._language)
        self._drawn = (standing, chosen)
        with speaking(self._language):
            if standing not in drawn:
                panel = run_panel(run, parent=self._made_here(run.parent), pausing=activity.is_pausing)
                self._panel = panel | {"runs": [each.id for each in self.runs]}
            if self._drawn != drawn:
                self._step = step_panel(run, chosen) if chosen else None
        self._streams = {each.step: each.text for each in activity.replies() if chosen and each.step == chosen.step}
        if self._still_of not in (None, self._still_key()):
            self._publish_still(update=True)

    def _still_key(self) -> tuple[object, ...]:
        run = self.run
        return (run.id, run.status, run.status != "running" and run.revision)

    def _publish_still(self, update: bool) -> None:
        self._still_of = self._still_key()
        html = f'<div class="tf-still tf-still-{self._id}">{_ONE_OR_THE_OTHER}{run_bundle(self.run)["text/html"]}</div>'
        bundle = {"text/html": html, "text/plain": repr(self)}
        _display(bundle, raw=True, display_id=self._id, update=update)
