"""A plan, and what a planner is told when it must repair one."""

from typing import Any, Literal

from pydantic import BaseModel

from troupeflow.state.display import Displayed


class PlanStep(BaseModel, frozen=True):
    """`agent` names who does it. Several names make a competition, settled by `merge`."""

    id: str
    task: str
    needs: list[str] = []
    agent: str | list[str] | None = None
    merge: Literal["best", "vote", "fusion"] | None = None


class Plan(Displayed, BaseModel, frozen=True):
    """The steps that a planner chose for a task."""

    steps: list[PlanStep]

    def __repr__(self) -> str:
        steps = (step.id + (f" ← {', '.join(step.needs)}" if step.needs else "") for step in self.steps)
        return f"Plan({'; '.join(steps)})"

    __str__ = __repr__


class Setback(BaseModel, frozen=True):
    """What a planner is given in place of the task when it must replan: the `goal`, the `plan`, and what failed."""

    goal: Any
    plan: Plan
    failed: dict[str, str]
    """Step id to why it failed."""
    finished: dict[str, str]
    """Step id to the start of its result."""
    reflection: str = ""
    replan: int = 1
    """Which replan this is, from 1."""
