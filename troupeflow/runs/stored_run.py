"""What can be read of a run without its workflow."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, cast

from langchain_core.messages import BaseMessage
from typing_extensions import TypeVar

from troupeflow.journal.events import to_event, to_question
from troupeflow.journal.journal import Journal, Listener
from troupeflow.journal.ledger import NOTHING
from troupeflow.state.diff import Change, Diff, has_same_value
from troupeflow.state.errors import Fault, TroupeflowError, UsageError, error_of
from troupeflow.state.events import Event, Status
from troupeflow.state.messages import load_message
from troupeflow.state.plan import Plan
from troupeflow.state.questions import Question
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten
from troupeflow.state.usage import Budget, RunUsage, Usage
from troupeflow.state.values import Prose, as_text, decode, restore
from troupeflow.state.workspace import Workspace
from troupeflow.views.inherited import as_it_stands, outermost_plan

if TYPE_CHECKING:
    from troupeflow.runs.diagnosis import Diagnosis


Output = TypeVar("Output", default=Any, covariant=True)


class StoredRun(Generic[Output]):
    """A run that can be read, but not resumed."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._abandoned_at: int | None = None
        """How many events it had when it was found with no driver. One more shows that it has a driver again."""
        self._raised: TroupeflowError | None = None

    @property
    def id(self) -> str:
        """The name under which the run is stored."""
        return self._journal.head.run_id

    @property
    def task(self) -> Any:
        """The input that the run was started with."""
        return decode(self._journal.ledger.creation["task"])

    @property
    def status(self) -> Status:
        """Where the run stands. One whose process died is "paused". Every view and route takes the status from here."""
        ledger = self._journal.ledger
        return "paused" if self._abandoned_at == len(ledger.events) else ledger.status

    @property
    def revision(self) -> int:
        """A number that grows whenever the run records something, also what is no event."""
        return len(self._journal.ledger.records) + self._journal.announced

    @property
    def budget(self) -> Budget:
        """The limits under which it last ran."""
        return Budget(**self._journal.ledger.budget or {})

    @property
    def own_budget(self) -> Budget:
        """The limits that it was given, without those of a server."""
        return Budget(**self._journal.ledger.own_budget or {})

    @property
    def has_report(self) -> bool:
        """Whether it is done, and could search. Elsewhere, a URL or a `[1]` in the output is no citation."""
        from troupeflow.runs.reporting import is_research

        journal = self._journal
        could_search = journal.ledger.sources or (journal.head.recipe or {}).get("docs") or is_research(journal)
        return self.status == "done" and bool(could_search) and isinstance(self.output, str | Prose)

    @property
    def output(self) -> Output:
        """The workflow's result. Raises `UsageError` unless the run is done."""
        if self.status != "done":
            why = self.error or self._journal.ledger.ending.get("text") or ""
            raise UsageError(f"run '{self.id}' is {self.status}, so it has no output", f"{why}" or "Call resume().")
        return cast(Output, decode(self._journal.ledger.ending["value"]))

    @property
    def error(self) -> TroupeflowError | None:
        """Why the run failed, or `None` if it has not."""
        if self.status != "failed":
            return None
        return error_of(Fault(**self._journal.ledger.ending["error"]), self._raised)

    @property
    def workspace(self) -> Workspace:
        """The entry of each finished step, by its path."""
        return Workspace(dict(self._journal.ledger.entries), self.task)

    @property
    def plan(self) -> Plan | None:
        """The plan as it now stands, or `None`. Of several plans, this is the outermost."""
        return outermost_plan(self._journal.ledger)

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
    def thread(self) -> str | None:
        """The conversation that this run is a turn of."""
        thread: str | None = self._journal.ledger.creation.get("thread")
        return thread

    @property
    def details(self) -> dict[str, Any]:
        """How the workflow as a whole came to its output, as an entry's `details` say it of a step."""
        ledger = self._journal.ledger
        return dict(decode((ledger.trace("").entry or {}).get("details", {})))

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
        """Every stored event, oldest first. Tokens are not stored."""
        return self.events_after(0)

    @property
    def pending(self) -> list[Question]:
        """The questions that wait for an answer. Pass the answers to `resume`, by the questions' ids."""
        return [to_question(question) for question in self._journal.ledger.pending()]

    @property
    def sources(self) -> list[Source]:
        """All that the run's searches returned."""
        return [Source._stored(name, source) for name, source in list(self._journal.ledger.sources.items())]

    def events_after(self, seq: int, limit: int | None = None) -> list[Event]:
        """The events after number `seq`. Only stored ones are given, so a number is never given out twice."""
        end = self._journal.announced if limit is None else min(self._journal.announced, seq + limit)
        return [to_event(record, self.id) for record in self._journal.ledger.events[seq:end]]

    def messages(self, path: str) -> list[BaseMessage]:
        """A step's prompt and its turns so far, also while it runs and after it failed."""
        trace = self._journal.ledger.traces.get(path)
        return [load_message(message) for message in trace.messages] if trace else []

    def failure(self, path: str) -> dict[str, Any]:
        """The `input` and the `traceback` of a step's last failure, as far as they were recorded."""
        records = (it for it in reversed(self._journal.ledger.records) if it.get("step") == path)
        last = next(filter(None, (it if it["type"] == "step_failed" else it.get("failure") for it in records)), {})
        return {name: decode(last[name]) for name in ("input", "traceback") if name in last}

    def exact_value(self, of: str | Question) -> Any:
        """An entry's or a question's value with every type that it had: a date is no text, and a tuple no list."""
        ledger = self._journal.ledger
        return restore((ledger.questions[of.id] if isinstance(of, Question) else ledger.entries[of])["value"])

    def as_of(self, seq: int) -> "StoredRun":
        """A copy to read, of the run as it stood after the event `seq`."""
        return StoredRun(self._journal.scratch_copy(seq))

    def report(self, format: Literal["markdown", "html"] = "markdown") -> str:
        """The output with a number for each cited passage, and a mark on each claim that the passages do not bear out.

        `"html"` gives one file, in which each number opens its passage.
        """
        from troupeflow.runs.reporting import checked_report, rendered

        return rendered(checked_report(self._journal, self.output), format, as_text(self.task))

    def watch(self, callback: Listener, tokens: bool = True) -> Callable[[], None]:
        """Call `callback(event)` from now on, on the run's event loop. Gives the function that stops it."""
        self._journal.listeners[callback] = tokens

        def stop() -> None:
            self._journal.listeners.pop(callback, None)

        return stop

    def diff(self, other: "StoredRun") -> Diff:
        """The entries whose values or updates differ between this run and `other`, and what each run cost."""
        if isinstance(other, str):
            raise UsageError("diff takes a run, not its id", "Open the other run with `flow.load` first.")
        ours, theirs = dict(self._journal.ledger.entries), dict(other._journal.ledger.entries)
        same = [path for path in ours if path in theirs and has_same_value(ours[path], theirs[path])]
        before, after, alike = Workspace(ours), Workspace(theirs), set(same)
        changes = {path: Change(before.get(path), after.get(path)) for path in ours | theirs if path not in alike}
        return Diff((self.id, other.id), (self.usage, other.usage), changes, same)

    def diagnose(self) -> "Diagnosis":
        """Which layer to look at first, from the run's own events."""
        from troupeflow.runs.diagnosis import diagnose

        return diagnose(self.events)

    def timeline(self) -> str:
        """When each step ran, as SVG."""
        from troupeflow.views.timeline import timeline

        return timeline(self._to_draw(self.events), self.status)

    def _to_draw(self, events: Sequence[Event]) -> Sequence[Event]:
        return as_it_stands(self._journal.ledger, events)

    async def arefresh(self) -> None:
        """The async form of `refresh`. Watchers hear of the new events."""
        journal = self._journal
        await journal.catch_up()
        while journal.store and journal.ledger.status == "running":
            events = len(journal.ledger.events)
            if await journal.store.call(journal.store.is_driven, self.id):
                break
            await journal.catch_up()  # It may have ended, or found a driver, between the two looks.
            if events == len(journal.ledger.events):
                self._abandoned_at = events
                return
        self._abandoned_at = None

    def __repr__(self) -> str:
        return f"Run({self.id!r}, {self.status}, task={shorten(self._journal.head.task, 50)!r})"


def _is_pattern(entry: dict[str, Any]) -> bool:
    return entry.get("kind") not in ("agent", "function", "builtin")


def journal_of(run: StoredRun) -> Journal:
    """For the package's own use. It is no attribute, since each attribute of a run is a promise to users."""
    return run._journal
