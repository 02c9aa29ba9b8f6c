"""Which layer of a run to look at first, from its events alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from troupeflow.nodes.judging import ReflexionResult
from troupeflow.nodes.role_play.dialogue import RolePlayResult
from troupeflow.state.errors import Fault, Layer
from troupeflow.state.events import Event
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text

SLOW_CALL_SECONDS = 60.0
_SAME_CALLS, _MOST_EVIDENCE = 3, 8
# What ended the run outweighs what spoiled a result, which outweighs what the run got over.
_ENDED, _SPOILED, _SURVIVED = 3, 2, 1
_ADVICE: dict[Layer, str] = {
    "model": "Check the model's name, key, address and rate limit, or try another model.",
    "agent": "Read that step's messages, then mend its instructions, output format or tools.",
    "orchestration": "Look at who hands what to whom, and at the rules for stopping.",
    "processing": "Look at how the work began: the task's wording, the specified task or the plan.",
}
_PLAY_ENDINGS: dict[str, tuple[Layer, str]] = {
    "repetition": ("orchestration", "Give the task a plain end, or add a terminator or a critic."),
    "role_flip": ("orchestration", "Make the two roles more distinct, or give that side a stronger model."),
    "max_turns": ("orchestration", "Raise `max_turns`, or narrow the task."),
    "no_start": ("processing", "Word the task as work still to be done, and read what the specifier made of it."),
}


class Diagnosis(BaseModel, frozen=True):
    """`layer` is `None` if the events show nothing wrong. `evidence` starts with that layer's, the gravest first."""

    layer: Layer | None
    evidence: list[str]
    advice: str

    def __repr__(self) -> str:
        head = f"Look first at the {self.layer} layer." if self.layer else "Nothing in the events points to a fault."
        return "\n".join([head, *(f"- {line}" for line in self.evidence), self.advice])

    __str__ = __repr__


@dataclass(frozen=True)
class _Sign:
    layer: Layer
    weight: int
    step: str | None
    text: str
    advice: str = ""


def diagnose(events: Sequence[Event]) -> Diagnosis:
    signs = Counter([*_faults(events), *_poor_results(events), *_repeated_calls(events), *_slow_calls(events)])
    if not signs:
        return Diagnosis(layer=None, evidence=[], advice="Events cannot show whether an answer is right.")
    per_layer = Counter(sign.layer for sign in signs.elements())
    first = max(signs, key=lambda sign: (sign.weight, per_layer[sign.layer]))
    lines: dict[tuple[str | None, str], str] = {}
    for sign in sorted(signs, key=lambda sign: (sign.layer != first.layer, -sign.weight)):
        where, times = f"step '{sign.step}'" if sign.step else "the run", signs[sign]
        line = f"{sign.layer}: {where}: {shorten(sign.text, 300)}" + (f" ({times} times)" if times > 1 else "")
        lines.setdefault((sign.step, sign.text), line)
    evidence = list(lines.values())
    if len(evidence) > _MOST_EVIDENCE:
        evidence[_MOST_EVIDENCE:] = [f"and {len(evidence) - _MOST_EVIDENCE} more"]
    return Diagnosis(layer=first.layer, evidence=evidence, advice=first.advice or _ADVICE[first.layer])


def _faults(events: Sequence[Event]) -> Iterator[_Sign]:
    for event in events:
        if fault := event.error:
            # A failure is told again by each step around the one that failed.
            if event.type in ("step_failed", "step_retried") and (fault.step or None) != event.step:
                continue
            weight = _ENDED if event.type == "run_failed" and event is events[-1] else _SURVIVED
            text = f"the tool '{event.tool}' failed: {fault.cause}" if event.tool else fault.cause
            yield _Sign(_layer_of(fault, events), weight, fault.step or event.step, text, fault.remedy)
        elif event.type == "run_paused" and event.reason == "budget" and event is events[-1]:
            yield _Sign("orchestration", _SPOILED, None, event.text or "", "Resume with a larger budget, or do less.")


def _layer_of(fault: Fault, events: Sequence[Event]) -> Layer:
    names = {name.partition("#")[0] for name in (fault.step or "").split("/")}
    if fault.type == "StepTimeout":
        own = [event for event in events if event.step == fault.step]
        in_tools = sum((event.type == "tool_called") - (event.type == "tool_returned") for event in own)
        return "model" if not in_tools and any(event.kind in ("agent", "builtin") for event in own) else fault.layer
    if (fault.type == "UsageError" and "model" in fault.cause + fault.remedy) or "_API_KEY" in fault.cause:
        return "model"
    if fault.layer == "agent" and names & {"@specify", "@plan", "@replan"}:
        return "processing"
    return "orchestration" if fault.layer == "agent" and "@route" in names else fault.layer


def _poor_results(events: Sequence[Event]) -> Iterator[_Sign]:
    # A pattern hands its last member's value on, so only the step that made a result speaks for it.
    told: list[object] = []
    for event in events:
        if event.type not in ("step_completed", "run_completed"):
            continue
        value = event.value
        if isinstance(value, RolePlayResult | ReflexionResult) and value not in told:
            told.append(value)
            if isinstance(value, ReflexionResult) and not value.passed:
                text = f"none of {value.rounds} tries passed; the last lesson: {' '.join(value.lessons[-1:])}"
                yield _Sign("agent", _SPOILED, event.step, text, "Put the lessons into the actor's instructions.")
            elif isinstance(value, RolePlayResult) and value.reason in _PLAY_ENDINGS:
                layer, advice = _PLAY_ENDINGS[value.reason]
                yield _Sign(layer, _SPOILED, event.step, f"the play stopped unfinished: {value.why}", advice)
        if stopped := (event.details or {}).get("stopped"):
            yield _Sign("agent", _SPOILED, event.step, f"it ran {stopped}", "Raise `max_tool_rounds`, or ask for less.")
        if (event.details or {}).get("clipped"):
            advice = "Use a larger context window, or give the step less to read."
            yield _Sign("model", _SPOILED, event.step, "its model read only a part of the prompt", advice)


def _repeated_calls(events: Sequence[Event]) -> Iterator[_Sign]:
    calls = Counter((each.step, each.tool, as_text(each.arguments)) for each in events if each.type == "tool_called")
    for (step, tool, arguments), times in calls.items():
        if times >= _SAME_CALLS:
            text = f"it called {tool}({shorten(arguments, 80)}) {times} times"
            yield _Sign("orchestration", _SPOILED, step, text, "Say when to stop, or make the tool's reply plainer.")


def _slow_calls(events: Sequence[Event]) -> Iterator[_Sign]:
    """A model's time is that from a step's start, or its tools' return, to its next call of a tool or its end."""
    since: dict[str | None, float] = {}
    for event in events:
        if event.type == "run_started":
            since.clear()
            continue
        began = since.pop(event.step, None)
        if event.type == "step_started" and event.step:
            since.pop(event.step.rpartition("/")[0], None)  # The time is then that of the step inside.
        if event.type == "tool_returned" or (event.type == "step_started" and event.kind in ("agent", "builtin")):
            since[event.step] = event.time
        elif began is not None and event.type in ("tool_called", "step_completed"):
            seconds = event.time - began
            if seconds > SLOW_CALL_SECONDS and (not event.usage or event.usage.calls):
                advice = "Try a faster model, or a shorter prompt and reply."
                yield _Sign("model", _SURVIVED, event.step, f"its model took {seconds:.0f} s to reply", advice)
