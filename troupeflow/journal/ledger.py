"""Where a run stands: its records, folded. The record of each `type` is applied by the method of that name."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.events import Status
from troupeflow.state.usage import Usage

NOTHING = Usage()


@dataclass(slots=True)
class StepState:
    """All that is known of one path."""

    key: str | None = None
    """The fingerprint of the input that the rest belongs to."""
    origin: list[str] = field(default_factory=list)
    """The keys that lead from the root workflow to the member that does this step."""
    definition: dict[str, str] | None = None
    """The fingerprints of that member's aspects. Format 1 has none."""
    open: bool = False
    failed_once: bool = False
    attempt: int = 1
    started: float = 0.0
    """When the attempt began."""
    feedback: str = ""
    must_discard: bool = False
    """A retry was recorded, and the steps inside are still to be undone and dropped."""
    failure: Record | None = None
    calls: dict[str, Record] = field(default_factory=dict)
    messages: list[Record] = field(default_factory=list)
    decisions: dict[str, Any] = field(default_factory=dict)
    plan_events: list[Record] = field(default_factory=list)
    entry: Record | None = None
    standing: Literal["live", "draft", "spare", "refused"] = "live"
    """A draft awaits approval. A spare was inherited by a fork, and counts once its input proves unchanged.
    A refused one is kept only to be undone."""
    undo: Literal["done", "failed"] | None = None

    def remains(self) -> Record | None:
        """Of a step whose result cannot be used again: enough to tell whether an edit would have changed it."""
        if not self.definition:
            return None
        last = self.failure or self.entry or {}
        kept: Record = {name: last[name] for name in ("seen", "error", "outage") if name in last}
        return {"key": self.key or "", "origin": self.origin, "definition": self.definition, **kept, "spent": True}


class Ledger:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self.events: list[Record] = []
        self.creation: Record = {}
        self.status: Status = "ready"
        self.ending: Record = {}
        self.budget: Record | None = None
        self.own_budget: Record | None = None
        """`budget`, without the limits that a server has laid over it."""
        self.spans: list[list[float]] = []
        """When the run was being driven."""
        self.traces: dict[str, StepState] = {}
        self.entries: dict[str, Record] = {}
        """The workspace."""
        self.effects: dict[str, dict[str, Record]] = {}
        """For each path, the tool calls that can be undone and have not been."""
        self.choices: dict[str, dict[str, Record]] = {}
        """For each path, what the user's own conditions and `input` chose."""
        self.earlier: dict[str, list[Record]] = {}
        """For each path, the outcomes, or their remains, that a replan or a retry has dropped since."""
        self.reasons: dict[str, str] = {}
        """Why a fork did not take over a step."""
        self.reruns: dict[str, str] = {}
        self.versions: dict[str, int] = {}
        self.sources: dict[str, Record] = {}
        self.questions: dict[str, Record] = {}
        self.answers: dict[str, Record] = {}
        self.last_question = 0
        """The highest number in a question's id. A compiled graph's branch may lack some below it."""
        self.usage_within: dict[str, Usage] = {}
        self.usage_by_step: dict[str, Usage] = {}
        self.usage_by_model: dict[str, Usage] = {}
        self._children: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def apply(self, record: Record) -> None:
        self.records.append(record)
        if "seq" in record:
            self.events.append(record)
        if self.status == "running" and record["type"] not in ("run_started", "answer", "budget"):
            self.spans[-1][1] = record["time"]
        getattr(self, "_" + record["type"])(record)

    def trace(self, path: str) -> StepState:
        if path not in self.traces:
            self.traces[path] = StepState()
            if path:
                parent = path.rpartition("/")[0]
                self.trace(parent)
                self._children[parent][path] = None
        return self.traces[path]

    def children(self, path: str) -> list[str]:
        return list(self._children.get(path, ()))

    def below(self, path: str) -> Iterator[str]:
        for child in self.children(path):
            yield child
            yield from self.below(child)

    def finished(self) -> list[tuple[str, Record]]:
        """Every entry, also those not in the workspace, oldest first."""
        entries = [(path, trace.entry) for path, trace in self.traces.items() if trace.entry]
        return sorted(entries, key=lambda item: item[1]["order"])

    def pending(self) -> list[Record]:
        return [question for name, question in self.questions.items() if name not in self.answers]

    def task(self) -> Any:
        """The run's task, or what a person put in its place when the whole workflow asked before it began."""
        edits = (self.answers.get(name, {}) for name, it in self.questions.items() if it["kind"] == "before")
        task = self.creation["task"]
        return next((it["value"] for it in edits if it.get("replaces") == [task]), task)

    def has_inside(self, path: str) -> bool:
        return any(self.traces[child].key or self.traces[child].entry for child in self.children(path))

    def remembered(self) -> dict[str, Any]:
        """What steps have asked to keep for a thread's next turn, by path."""
        details = ((path, entry.get("details", {})) for path, entry in self.finished())
        return {
            **self.creation.get("remembered", {}),
            **{path: it["remembered"] for path, it in details if "remembered" in it},
        }

    def outcome(self, path: str) -> Record | None:
        """The entry or the failure of a step with only notes inside it, unless it was undone."""
        trace = self.traces[path]
        outcome = trace.failure or (trace.entry if trace.standing in ("live", "spare") and not trace.undo else None)
        inside = {child: it.entry or {} for child in self.children(path) if (it := self.traces[child]).key or it.entry}
        if outcome is None or outcome.get("note") or not all(entry.get("note") for entry in inside.values()):
            return None
        notes = {child.rpartition("/")[2]: entry["value"] for child, entry in inside.items()}
        return {"definition": trace.definition, "messages": trace.messages, **outcome, "notes": notes}

    def seconds_since(self, moment: float) -> float:
        """For how long the run has been going since then, without its pauses."""
        spans = [*self.spans[:-1], [self.spans[-1][0], time.time()]]
        return sum(max(0.0, end - max(start, moment)) for start, end in spans)

    def affected(self, changed: Iterable[str], reopened: Iterable[str] = ()) -> tuple[set[str], set[str]]:
        """What a change reaches: the steps made from it, with all inside them; and those that only contain one."""
        readers = defaultdict(list)
        for path, entry in self.finished():
            # A spare is checked against its input when it is reached, and may then still be of use.
            for read in entry["reads"] if self.traces[path].standing != "spare" else ():
                readers[read].append(path)
        stale: set[str] = set()
        enclosing: set[str] = set()
        work = [(path, stale) for path in changed] + [(path, enclosing) for path in reopened]
        while work:
            path, group = work.pop()
            if path not in group:
                group.add(path)
                work += [(reader, stale) for reader in readers[path]]
                work += [(ancestor, enclosing) for ancestor in paths.ancestors(path)]
                work += [(child, stale) for child in self.children(path) if group is stale]
        return stale, enclosing - stale

    def _created(self, record: Record) -> None:
        if self.creation and self.creation["task"] != record["task"]:  # A compiled graph's task was edited.
            for choices in self.choices.values():
                choices.pop("input", None)
        self.creation = record

    def _budget(self, record: Record) -> None:
        self.budget, self.own_budget = record["limits"], record.get("own", record["limits"])

    def _source(self, record: Record) -> None:
        self.sources[record["id"]] = record["source"]

    def _run_started(self, record: Record) -> None:
        self.status, self.ending = "running", {}
        self.spans.append([record["time"], record["time"]])

    def _run_paused(self, record: Record) -> None:
        self.status, self.ending = "paused", record

    def _run_completed(self, record: Record) -> None:
        self.status, self.ending = "done", record

    def _run_cancelled(self, record: Record) -> None:
        self.status, self.ending = "cancelled", record

    def _run_failed(self, record: Record) -> None:
        self.status, self.ending = "failed", record
        self._forgive(list(self.traces))
        for trace in self.traces.values():
            trace.undo = None

    def _step_started(self, record: Record) -> None:
        trace = self.trace(path := record["step"])
        if trace.key != record["key"] or trace.origin != record["origin"]:
            trace = self.traces[path] = StepState(key=record["key"])
            self._forget_calls(path, and_inputs=True)
        elif trace.entry and trace.standing != "refused":  # What it read has changed, so it begins anew.
            trace.feedback = ""
        # A step that goes on from its calls, or from what its conditions chose, is still the older one's work.
        has_chosen = any(not choice["by"] for choice in self.choices.get(path, {}).values())
        if not (trace.definition and (trace.calls or has_chosen)):
            trace.definition = record.get("definition")
        if "why" in record:
            self.reruns.setdefault(path, record["why"])
        trace.failure = None
        trace.open, trace.origin, trace.started = True, record["origin"], record["time"]
        self._remove_entry(path)

    def _step_retried(self, record: Record) -> None:
        trace = self.trace(record["step"])
        trace.attempt, trace.must_discard = record["attempt"], record["discard"]
        trace.feedback, trace.started = record["feedback"] or trace.feedback, record["time"] + record.get("wait", 0)
        if record["fresh"]:
            self._forget_calls(record["step"])
        inside = list(self.below(record["step"]))
        self._keep_as_earlier(path for path in inside if self.traces[path].failure)
        self._forgive(inside)

    def _step_failed(self, record: Record) -> None:
        trace = self.trace(record["step"])
        trace.open, trace.failure, trace.origin = False, record, record["origin"]
        trace.must_discard, trace.failed_once = record["discard"], True
        if record.get("only_the_answer"):  # What is bad came after the last tool result.
            while trace.calls and next(reversed(trace.calls.values()))["type"] == "reply":
                trace.calls.popitem()
        elif record["fresh"]:
            self._forget_calls(record["step"], and_inputs=True)
        self._withdraw_questions(record["step"])

    def _step_cancelled(self, record: Record) -> None:
        self.trace(record["step"]).open = False

    def _step_completed(self, record: Record) -> None:
        self._entry(record)
        self._withdraw_questions(record["step"])

    def _entry(self, record: Record) -> None:
        trace = self.trace(path := record["step"])
        self._remove_entry(path)
        sources = [self.sources[name] for name in record["source_ids"]]
        made_by = {"definition": trace.definition} if trace.definition and not record.get("note") else {}
        trace.definition = record.get("definition", trace.definition)
        trace.entry = made_by | record | {"messages": trace.messages, "sources": sources, "order": len(self.records)}
        trace.standing, trace.origin = record.get("standing", "live"), record["origin"]
        if trace.standing not in ("draft", "refused"):
            trace.open, trace.failure, trace.failed_once = False, None, False
            self.versions[path] = record["version"]
        if trace.standing == "live" and path:
            self.entries[path] = trace.entry

    def _tool_effect(self, record: Record) -> None:
        self.effects.setdefault(record["step"], {})[record["call"]] = record | {"order": len(self.records)}

    def _effect_dropped(self, record: Record) -> None:
        del self.effects[record["step"]][record["call"]]

    def _step_compensated(self, record: Record) -> None:
        if "call" in record:
            effect = self.effects[record["step"]].pop(record["call"])
            if record.get("error") or "details" in effect:  # No model was told that an unfinished call had worked.
                return
            self._forget_calls(record["step"])
            if not self.trace(record["step"]).entry:
                return
        self.trace(record["step"]).undo = "failed" if record.get("error") else "done"
        if not record.get("error"):
            self.entries.pop(record["step"], None)

    def _dropped(self, record: Record) -> None:
        """`paths` are forgotten whole. `reopened` steps lose their entry, and keep the calls that they have made."""
        self._keep_as_earlier(record["paths"])
        for path in (*record["paths"], *record["reopened"]):
            self._remove_entry(path)
            self.trace(path).must_discard = False
        for path in record["paths"]:
            self.traces[path] = StepState()
            self.choices.pop(path, None)
        self._forget_questions(record["paths"])

    def _keep_as_earlier(self, steps: Iterable[str]) -> None:
        for path in filter(self.traces.__contains__, steps):
            if outcome := self.outcome(path) or self.traces[path].remains():
                self.earlier.setdefault(path, []).append(outcome)

    def _inherited(self, record: Record) -> None:
        trace = self.trace(path := record["step"])
        trace.key, trace.origin, trace.feedback = record["key"], record["origin"], record["feedback"]
        trace.failure, trace.calls, trace.messages = record["failure"], dict(record["calls"]), record["messages"]
        trace.decisions = dict(record["decisions"])
        trace.definition, trace.failed_once = record.get("definition"), bool(record["failure"])
        self.versions[path] = record["version"]

    def _reasons(self, record: Record) -> None:
        self.reasons = record["reasons"]

    def _earlier(self, record: Record) -> None:
        self.trace(record["step"])
        self.earlier.setdefault(record["step"], []).append(record["outcome"])

    def _restored(self, record: Record) -> None:
        outcome = self.earlier[path := record["step"]].pop(record["number"])
        self._remove_entry(path)
        self.traces[path] = StepState(outcome["key"], outcome["origin"], outcome.get("definition"))
        self.traces[path].messages = outcome["messages"]

    def _sent(self, record: Record) -> None:
        trace = self.trace(record["step"])
        trace.messages = trace.messages[: record["at"]] + record["messages"]

    def _reply(self, record: Record) -> None:
        self._remember_call(record)
        trace = self.trace(record["step"])
        trace.messages = [*trace.messages, record["message"]]
        self._spent(record)

    def _spent(self, record: Record) -> None:
        usage, path = Usage(**record["usage"]), record["step"]
        totals = [(self.usage_by_step, path), (self.usage_by_model, record["model"]), (self.usage_within, path)]
        for table, name in totals + [(self.usage_within, ancestor) for ancestor in paths.ancestors(path)]:
            table[name] = table[name] + usage if name in table else usage

    def _remember_call(self, record: Record) -> None:
        self.trace(record["step"]).calls[record["call"]] = record

    _tool_called = _tool_returned = _graphs_stopped = _remember_call

    def _decision(self, record: Record) -> None:
        self.trace(record["step"]).decisions[record["about"]] = record["value"]

    def _choice(self, record: Record) -> None:
        self.choices.setdefault(record["step"], {})[record["about"]] = record

    def _remember_plan(self, record: Record) -> None:
        self.trace(record["step"]).plan_events.append(record)

    _plan_created = _plan_revised = _plan_completed = _remember_plan

    def _question_asked(self, record: Record) -> None:
        for earlier in self.pending():  # What it was about has been edited since.
            if all(earlier.get(name) == record.get(name) for name in ("step", "kind", "slot")):
                del self.questions[earlier["id"]]
        self.questions[record["id"]] = record
        self.last_question = max(self.last_question, int(record["id"][1:]))

    def _answer(self, record: Record) -> None:
        self.answers[record["id"]] = record
        if record.get("with_edits"):
            self.questions[record["id"]] = self.questions[record["id"]] | {"key": None}

    def _inherited_answer(self, record: Record) -> None:
        self._question_asked(record)
        self.answers[record["id"]] = record["answer"]

    def _forget_calls(self, path: str, and_inputs: bool = False) -> None:
        """An approval is for one call, and not for a later one that looks the same."""
        self.trace(path).calls = {}
        for name, question in list(self.questions.items()):
            if question["step"] == path and (question.get("tool") or (and_inputs and "slot" in question)):
                del self.questions[name]

    def _remove_entry(self, path: str) -> None:
        trace = self.trace(path)
        trace.entry = trace.undo = None
        self.entries.pop(path, None)

    def _forgive(self, steps: list[str]) -> None:
        """Let failed steps be tried afresh, and let whoever rejected one be asked again."""
        failed = [path for path in steps if self.traces[path].failure]
        for path in failed:
            self.traces[path].failure, self.traces[path].attempt = None, 1
            if not any(self.traces[inner].entry for inner in self.below(path)):  # Its input may be what is mended.
                self.choices.get(path, {}).pop("input", None)
        for name, question in list(self.questions.items()):
            rejected = self.answers.get(name, {}).get("action") == "reject"
            if rejected and question["kind"] != "plan" and question["step"] in failed:
                del self.questions[name]

    def _withdraw_questions(self, path: str) -> None:
        for question in self.pending():
            if paths.is_within(question["step"], path):
                del self.questions[question["id"]]

    def _forget_questions(self, steps: list[str]) -> None:
        self.questions = {name: question for name, question in self.questions.items() if question["step"] not in steps}
