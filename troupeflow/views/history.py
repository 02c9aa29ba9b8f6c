"""A run's events, folded into what became of each step and each plan."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from troupeflow.engine.approval import WAITING
from troupeflow.state.errors import Fault
from troupeflow.state.events import Event, Status
from troupeflow.state.paths import ancestors, is_within, join
from troupeflow.state.plan import Plan
from troupeflow.state.usage import Usage

StepStatus = Literal[
    "pending",
    "skipped",
    "running",
    "paused",
    "waiting",
    "done",
    "inherited",
    "edited",
    "failed",
    "cancelled",
    "undone",
    "replaced",
]
LEAF_KINDS = ("agent", "function", "builtin")
_OPEN = ("running", "paused", "waiting")
_SIGNS_OF_WORK = ("tool_called", "tool_returned", "step_retried", "question_asked", "step_completed", "step_failed")
_ABANDONED = "The process that ran it has stopped. Resume it to go on."
_NOT_UNDONE = "it could not be undone: "
_BAD_RESULTS = ("CheckFailed", "OutputError")
_AFTER_ALL_OTHERS = 10**9
_RUN_ENDINGS: dict[str, Status] = {
    "run_paused": "paused",
    "run_completed": "done",
    "run_failed": "failed",
    "run_cancelled": "cancelled",
}


@dataclass
class Attempt:
    """From a step's start to its end, with its retries. `spans` are when it ran, on the history's clock."""

    seq: int
    status: StepStatus = "paused"
    task: str = ""
    spans: list[list[float]] = field(default_factory=list)
    usage: Usage | None = None
    """Its share of what the path used. It takes over the shares of earlier attempts, unless a replan replaced them."""
    error: Fault | None = None
    retries: list[tuple[float, Fault | None]] = field(default_factory=list)
    tool_events: list[Event] = field(default_factory=list)
    last_seq: int = 0
    asked_input: Any = None
    """The input that a person is asked to approve."""
    is_inherited_failure: bool = False


@dataclass
class Step:
    """A replan or a resume can start one path several times."""

    path: str
    kind: str = ""
    author: str = ""
    reads: list[str] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def seq(self) -> int:
        """Its place among the steps. A fork does not know when a failure that it took over had happened."""
        own = (each.seq for each in self.attempts if not each.is_inherited_failure)
        return next(own, _AFTER_ALL_OTHERS + self.last.seq)

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    @property
    def usage(self) -> Usage:
        """That of all its attempts in this run."""
        return sum((each.usage for each in self.attempts if each.usage and each.spans), Usage())


@dataclass
class Revision:
    seq: int
    plan: Plan
    replaced: list[str]


class History:
    """`clock` counts the seconds for which the run has been going, so time spent paused is left out.

    `status` is the run's own. Its events cannot tell that its driver has died.
    """

    def __init__(self, events: Iterable[Event] = (), status: Status | None = None) -> None:
        self.run_id = ""
        self.status: Status = "ready"
        self.note = ""
        self.reason: str | None = None
        self.output: Any = None
        self.error: Fault | None = None
        self.steps: dict[str, Step] = {}
        self.plans: dict[str, list[Revision]] = {}
        self.clock = 0.0
        self.resumes: list[float] = []
        self._total: Usage | None = None
        self._time = 0.0
        self._seq = 0
        self._begun_anew: dict[str, int] = {}
        self._replaced: dict[str, int] = {}
        self._started: list[Attempt] = []
        """Since the last halt. A stepped run halts after each step, so a halt must not go through them all."""
        for event in events:
            self.add(event)
        if (self.status, status) == ("running", "paused"):
            self._halt("paused")
            self.note = _ABANDONED
        self.status = status or self.status
        if self.status == "cancelled":
            for step in self.steps.values():
                if step.last.status == "waiting":
                    self._end(step.last, "cancelled")

    @property
    def usage(self) -> Usage:
        """The run's total. While it runs, that of the steps that have ended."""
        if self._total is not None:
            return self._total
        ended = {path: step for path, step in self.steps.items() if step.last.usage}
        outermost = (step for path, step in ended.items() if not any(above in ended for above in ancestors(path)))
        return sum((step.usage for step in outermost), Usage())

    @property
    def told(self) -> str:
        """The note, for a view that shows the open questions itself."""
        return "" if self.note == WAITING else self.note

    def current_steps(self, inside: str | None = None) -> dict[str, Step]:
        """In order, and without what was inside a step before a replan or a retry began that step anew."""
        steps = []
        for path, step in self.steps.items():
            if inside not in (None, path.rpartition("/")[0]):
                continue
            if not (since := max(self._begun_anew.get(above, 0) for above in ancestors(path))):
                steps.append(step)
            elif attempts := [each for each in step.attempts if each.seq >= since]:
                steps.append(replace(step, attempts=attempts))
        return {step.path: step for step in sorted(steps, key=lambda step: step.seq)}

    def seconds_by_now(self) -> float:
        return self.clock + (max(0.0, time.time() - self._time) if self.status == "running" and self._time else 0.0)

    def seconds(self, attempt: Attempt) -> float | None:
        return sum(end - start for start, end in self.spans(attempt)) if attempt.spans else None

    def spans(self, attempt: Attempt) -> list[tuple[float, float]]:
        return [(span[0], span[1] if len(span) > 1 else self.clock) for span in attempt.spans]

    def add(self, event: Event) -> None:
        if event.type == "token":
            return
        self._seq = event.seq
        self.run_id = event.run_id
        if self.status == "running" and event.type != "run_started":
            self.clock += max(0.0, event.time - self._time)
        self._time = event.time
        if event.type.startswith("run_"):
            self._add_to_run(event)
        elif event.type in ("plan_created", "plan_revised") and event.plan:
            self._add_plan(event, event.plan)
        elif event.step and event.type != "plan_completed":
            self._add_to_step(event, event.step)
        path, error = event.step or "", event.error
        is_turned_down = event.type == "step_retried" and error and error.type in _BAD_RESULTS and error.step == path
        if is_turned_down and not (path and self.steps[path].kind in LEAF_KINDS):
            own = {path: self.plans[path]} if path in self.plans else {}  # The same plan is not announced again.
            self._begin_anew(path)
            self.plans |= own

    def _halt(self, status: StepStatus) -> None:
        while self._started:
            if (attempt := self._started.pop()).status == "running":
                self._end(attempt, status)

    def _add_to_run(self, event: Event) -> None:
        # Also at a start, since a run that crashed never said that it stopped.
        self._halt("cancelled" if event.type == "run_cancelled" else "paused")
        if event.type == "run_started" and self.clock:
            self.resumes.append(self.clock)
        self.status, self.reason = _RUN_ENDINGS.get(event.type, "running"), event.reason
        self.note, self.output, self.error, self._total = event.text or "", event.value, event.error, event.usage

    def _add_plan(self, event: Event, plan: Plan) -> None:
        revisions = self.plans.setdefault(event.step or "", [])
        if event.type == "plan_created":
            if revisions and revisions[0].plan == plan:
                return
            revisions.clear()
        revisions.append(Revision(self._seq, plan, event.replaced or []))
        for name in event.replaced or ():
            self._begin_anew(path := join(event.step or "", name))
            self._replaced[path] = self._seq

    def _begin_anew(self, path: str) -> None:
        self._begun_anew[path] = self._seq
        self.plans = {owner: it for owner, it in self.plans.items() if not is_within(owner, path)}

    def _add_to_step(self, event: Event, path: str) -> None:
        if event.question and event.question.kind == "plan":
            return
        step = self.steps.setdefault(path, Step(path))
        step.kind, step.author = event.kind or step.kind, event.author or step.author
        step.reads = step.reads if event.reads is None else event.reads
        begins = event.inherited or event.type in ("step_started", "question_asked")
        if not step.attempts or (begins and step.last.status not in _OPEN):
            step.attempts.append(Attempt(self._seq))
        attempt = step.last
        attempt.task, attempt.last_seq = event.task or attempt.task, self._seq
        is_taken_up = attempt.status == "paused" and attempt.spans and self.status == "running" and self.resumes
        if is_taken_up and step.kind in LEAF_KINDS and event.type in _SIGNS_OF_WORK and not event.inherited:
            self._set_going(path, self.resumes[-1])  # A step that a budget or a crash stopped has no second start.
        match event.type:
            case "step_started":
                self._set_going(path, self.clock)
            case "tool_called" | "tool_returned":
                attempt.tool_events.append(event)
                # Not from the resume, since it may have waited for a place since then.
                if attempt.status == "waiting" and _have_all_returned(attempt.tool_events):
                    self._set_going(path, self.clock)
            case "step_retried":
                attempt.retries.append((self.clock, event.error))
            case "question_asked":
                self._end(attempt, "waiting")
                if event.question and event.question.kind == "before":
                    attempt.asked_input = event.question.value
            case "step_completed":
                edited = (event.details or {}).get("edited")
                self._end(attempt, "edited" if edited else "inherited" if event.inherited else "done")
                attempt.usage, attempt.error = self._share(step, event.usage), None
            case "step_failed":
                self._end(attempt, "failed")
                attempt.usage, attempt.error = self._share(step, event.usage), event.error
                attempt.is_inherited_failure = bool(event.inherited)
            case "step_cancelled":
                self._end(attempt, "cancelled")
            case "step_compensated" if not (event.tool and attempt.status == "running"):
                self._end(attempt, attempt.status if event.error else "undone")
                attempt.error = event.error and event.error.model_copy(
                    update={"cause": _NOT_UNDONE + event.error.cause}
                )

    def _share(self, step: Step, usage: Usage | None) -> Usage | None:
        """An event counts all that its path has used in the run, but a replaced attempt is shown on its own."""
        for earlier in step.attempts[:-1]:
            if not (usage and earlier.usage and earlier.spans and step.last.spans):
                continue
            if any(earlier.seq < self._replaced.get(path, 0) for path in (step.path, *ancestors(step.path))):
                usage = _without(usage, earlier.usage)
            else:
                earlier.usage = None
        return usage

    def _set_going(self, path: str, since: float) -> None:
        for attempt in (self.steps[each].last for each in (path, *ancestors(path)) if each in self.steps):
            if attempt.status in ("paused", "waiting"):
                attempt.status = "running"
                attempt.spans.append([max(since, attempt.spans[-1][-1]) if attempt.spans else since])
                self._started.append(attempt)

    def _end(self, attempt: Attempt, status: StepStatus) -> None:
        attempt.status = status
        if attempt.spans and len(attempt.spans[-1]) == 1:
            attempt.spans[-1].append(self.clock)


def _without(whole: Usage, part: Usage) -> Usage:
    known = {name: amount for name, amount in whole if amount is not None}
    return whole.model_copy(update={name: amount - (getattr(part, name) or 0) for name, amount in known.items()})


def _have_all_returned(tool_events: list[Event]) -> bool:
    return 2 * sum(event.type == "tool_returned" for event in tool_events) == len(tool_events)
