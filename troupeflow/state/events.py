"""What a run reports as it goes."""

from typing import Any, Literal

from pydantic import BaseModel

from troupeflow.state.errors import Fault
from troupeflow.state.plan import Plan
from troupeflow.state.questions import Question
from troupeflow.state.usage import Usage

Status = Literal["ready", "running", "paused", "done", "failed", "cancelled"]
EventType = Literal[
    "run_started",
    "plan_created",
    "step_started",
    "token",
    "tool_called",
    "tool_returned",
    "step_retried",
    "step_completed",
    "step_failed",
    "step_cancelled",
    "step_compensated",
    "question_asked",
    "plan_revised",
    "plan_completed",
    "run_paused",
    "run_completed",
    "run_failed",
    "run_cancelled",
]


class Event(BaseModel, frozen=True):
    """One thing that happened. A field that does not apply to its `type` is `None`."""

    type: EventType
    run_id: str
    seq: int
    """Counts stored events from 1. A token is not stored, and repeats the number of the event before it."""
    time: float
    """Seconds since the epoch."""
    step: str | None = None
    """For a plan's events, the path of the workflow that owns the plan: `None` at the root."""

    kind: str | None = None
    """`step_started`, `step_completed`: "agent", "function", "builtin" or a pattern, such as "sequential"."""
    author: str | None = None
    """`step_started`, `step_completed`: the name of the member that does the step."""
    task: str | None = None
    """`step_started`: what a plan or a pipeline asked of this step."""
    why: str | None = None
    """`step_started`: why a fork does this step's work."""
    reads: list[str] | None = None
    """`step_started`, `step_completed`: the entries that it is made from."""
    value: Any = None
    """`step_completed`, `tool_returned`, `run_completed`: the result."""
    details: dict[str, Any] | None = None
    """`step_completed`: the entry's details."""
    usage: Usage | None = None
    """`step_completed`, `step_failed`: that of the step and all inside it. A run's last event: the total so far."""
    inherited: bool | None = None
    """`step_completed`: a fork took this entry over, and did not run the step."""
    text: str | None = None
    """`token`: the text. `run_paused`: why, in a sentence."""
    final: bool | None = None
    """`token`: it is part of the run's output."""
    reason: Literal["step", "question", "budget", "interrupted"] | None = None
    """`run_paused`."""
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None
    """`tool_called`."""
    attempt: int | None = None
    """`step_retried`: the attempt that comes next."""
    error: Fault | None = None
    """`step_retried`, `step_failed`, `run_failed`; `tool_returned` and `step_compensated` if they went wrong."""
    plan: Plan | None = None
    """`plan_created`, `plan_revised`, `plan_completed`: the whole plan as it now stands."""
    replaced: list[str] | None = None
    """`plan_revised`: ids of the earlier plan's steps that were dropped, rewritten or are to be tried again."""
    question: Question | None = None

    def _data(self) -> dict[str, Any]:
        """As the command line and the server send it: without the fields that do not apply."""
        kept = ("step", "value") if self.type in ("step_completed", "run_completed") else ("step",)
        return {name: it for name, it in self.model_dump(mode="json").items() if it is not None or name in kept}

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        return [(name, value) for name, value in super().__repr_args__() if value is not None]
