"""What can be read of a run without its workflow."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.messages import BaseMessage

from troupeflow.journal.events import to_event, to_question
from troupeflow.journal.journal import Journal, Listener
from troupeflow.journal.ledger import NOTHING
from troupeflow.state.diff import Change, Diff
from troupeflow.state.errors import Fault, TroupeflowError, UsageError
from troupeflow.state.events import Event, Status
from troupeflow.state.messages import load_message
from troupeflow.state.plan import Plan
from troupeflow.state.questions import Question
from troupeflow.state.sources import Source
from troupeflow.state.usage import RunUsage, Usage
from troupeflow.state.values import as_text, decode, plain, shorten
from troupeflow.state.workspace import Workspace

if TYPE_CHECKING:
    from troupeflow.runs.diagnosis import Diagnosis


class StoredRun:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._driver_died = False
        self._raised: TroupeflowError | None = None

    @property
    def id(self) -> str:
        return self._journal.head.run_id

    @property
    def task(self) -> Any:
        return decode(self._journal.ledger.creation["task"])

    @property
    def status(self) -> Status:
        """A run whose driver died is "paused"."""
        return "paused" if self._driver_died else self._journal.ledger.status

    @property
    def output(self) -> Any:
        if self.status != "done":
            why = self.error or self._journal.ledger.ending.get("text") or ""
            raise UsageError(f"run '{self.id}' is {self.status}, so it has no output", f"{why}" or "Call resume().")
        return decode(self._journal.ledger.ending["value"])

    @property
    def error(self) -> TroupeflowError | None:
        if self.status != "failed":
            return None
        fault = Fault(**self._journal.ledger.ending["error"])
        return self._raised if self._raised and self._raised.fault() == fault else fault.error()

    @property
    def workspace(self) -> Workspace:
        return Workspace(dict(self._journal.ledger.entries), self.task)

    @property
    def plan(self) -> Plan | None:
        """As it now stands. Of several, the outermost."""
        traces = list(self._journal.ledger.traces.items())
        plans = [(path.count("/") + bool(path), trace.plan_events[-1]) for path, trace in traces if trace.plan_events]
        return Plan(**min(plans, key=lambda plan: plan[0])[1]["plan"]) if plans else None

    @property
    def usage(self) -> RunUsage:
        """What this run paid for. A fork does not count what it inherited."""
        ledger = self._journal.ledger
        total = dict(ledger.usage_within.get("", NOTHING))
        return RunUsage(**total, by_step=dict(ledger.usage_by_step), by_model=dict(ledger.usage_by_model))

    @property
    def parent(self) -> str | None:
        """The id of the run that this one is a fork of."""
        parent: str | None = self._journal.ledger.creation.get("forked_from")
        return parent

    @property
    def reruns(self) -> dict[str, str]:
        """For a fork: each agent, function or built-in step that it has run, with why."""
        return dict(self._journal.ledger.reruns)

    @property
    def saved(self) -> Usage:
        """For a fork: what the steps that it took over had cost."""
        ledger = self._journal.ledger
        kept = [(path, entry) for path, entry in list(ledger.entries.items()) if entry.get("inherited")]
        paid = [entry for path, entry in kept if "usage" in entry and not _is_pattern(entry)]
        inside = {inner for entry in paid for inner in ledger.below(entry["step"])}
        return sum((Usage(**entry["usage"]) for entry in paid if entry["step"] not in inside), NOTHING)

    @property
    def events(self) -> list[Event]:
        return self.events_after(0)

    @property
    def pending(self) -> list[Question]:
        return [to_question(question) for question in self._journal.ledger.pending()]

    @property
    def sources(self) -> list[Source]:
        """All that the run's searches returned."""
        return [Source._stored(name, source) for name, source in list(self._journal.ledger.sources.items())]

    def events_after(self, seq: int, limit: int | None = None) -> list[Event]:
        """Only those that are safely stored, so that a number is never given out twice."""
        end = self._journal.announced if limit is None else min(self._journal.announced, seq + limit)
        return [to_event(record, self.id) for record in self._journal.ledger.events[seq:end]]

    def messages(self, path: str) -> list[BaseMessage]:
        """A step's prompt and its turns so far, also while it runs and after it failed."""
        trace = self._journal.ledger.traces.get(path)
        return [load_message(message) for message in trace.messages] if trace else []

    def report(self, format: Literal["markdown", "html"] = "markdown") -> str:
        """The output with a number for each cited passage, and a mark on each claim that the passages do not bear out.

        `"html"` gives one file, in which each number opens its passage.
        """
        from troupeflow.runs.reporting import checked_report, rendered

        return rendered(checked_report(self._journal, self.output), format, as_text(self.task))

    def watch(self, callback: Listener, tokens: bool = True) -> Callable[[], None]:
        """Call `callback(event)` from now on, on the loop that drives the run. Gives the function that stops it."""
        self._journal.listeners[callback] = tokens

        def stop() -> None:
            self._journal.listeners.pop(callback, None)

        return stop

    def diff(self, other: "StoredRun") -> Diff:
        ours, theirs = dict(self._journal.ledger.entries), dict(other._journal.ledger.entries)
        same = [path for path in ours if path in theirs and plain(ours[path]["value"]) == plain(theirs[path]["value"])]
        before, after = Workspace(ours), Workspace(theirs)
        changes = {path: Change(before.get(path), after.get(path)) for path in ours | theirs if path not in same}
        return Diff((self.id, other.id), (self.usage, other.usage), changes, same)

    def diagnose(self) -> "Diagnosis":
        """Which layer to look at first, from the run's own events."""
        from troupeflow.runs.diagnosis import diagnose

        return diagnose(self.events)

    def timeline(self) -> str:
        """When each step ran, as SVG."""
        from troupeflow.views.timeline import timeline

        return timeline(self.events)

    async def arefresh(self) -> None:
        """Read what a driver in another process has written since. Watchers hear of it."""
        journal = self._journal
        await journal.catch_up()
        if journal.store and journal.ledger.status == "running":
            driven = await journal.store.call(journal.store.is_driven, self.id)
            if not driven:
                await journal.catch_up()  # It may have ended between the two looks.
            self._driver_died = not driven and journal.ledger.status == "running"
        else:
            self._driver_died = False

    def __repr__(self) -> str:
        return f"Run({self.id!r}, {self.status}, task={shorten(self._journal.head.task, 50)!r})"


def _is_pattern(entry: dict[str, Any]) -> bool:
    return entry.get("kind") not in ("agent", "function", "builtin")
