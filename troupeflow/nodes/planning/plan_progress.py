"""Carries a plan through its life: approval, setbacks and repairs.

A round that ended in a setback is recorded as a decision. A replay skips such a round, since the steps that it ran may
have been replaced since, and goes on to the repair.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from troupeflow.engine import approval
from troupeflow.engine.step import Result, Step
from troupeflow.engine.undo import discard
from troupeflow.engine.wrapper import run_child
from troupeflow.state import paths
from troupeflow.state.errors import PlanError, TroupeflowError
from troupeflow.state.plan import Plan, Setback
from troupeflow.state.questions import Edit, Reject
from troupeflow.state.values import as_text, fingerprint, shorten

_START_OF_A_RESULT = 500


@dataclass
class PlanState:
    plan: Plan = field(default_factory=lambda: Plan(steps=[]))
    made_by: Result = field(default_factory=lambda: Result(None))
    done: dict[str, Result] = field(default_factory=dict)
    replans: int = 0
    setback: Setback | None = None
    turns: Counter[str] = field(default_factory=Counter)
    objection: str = ""

    def moment(self, what: str) -> str:
        return f"{what} {self.replans} {fingerprint(self.plan.model_dump())}"


async def make_plan(step: Step) -> None:
    campaign = step.local(PlanState)
    campaign.plan, campaign.made_by = await _approved_plan(step, "@plan", step.given)
    announce(step, "plan_created")


def recall_setback(step: Step) -> bool:
    campaign = step.local(PlanState)
    if recorded := step.decided(campaign.moment("setback")):
        goal = step.own_task or step.given.value
        campaign.setback = Setback(goal=goal, plan=campaign.plan, replan=campaign.replans + 1, **recorded)
    return campaign.setback is not None


def note_setback(step: Step, failures: Mapping[str, TroupeflowError], max_replans: int) -> None:
    """Raises if the failures are past repair."""
    campaign, first = step.local(PlanState), next(iter(failures.values()))
    if fatal := next((error for error in failures.values() if error.fatal), None):
        raise fatal
    if not max_replans:
        raise first
    if campaign.replans >= max_replans:
        cause = f"it still fails after {max_replans} replan{'s' * (max_replans > 1)}: {first.cause}"
        remedy = first.remedy or "Give the plan better tools, or raise `max_replans`."
        raise PlanError(cause, remedy, step=first.step, layer=first.layer) from first
    finished = [each.id for each in campaign.plan.steps if each.id in campaign.done]
    recorded = {
        "failed": {name: f"{error.cause} {error.remedy}".strip() for name, error in failures.items()},
        "finished": {name: shorten(as_text(campaign.done[name].value), _START_OF_A_RESULT) for name in finished},
    }
    step.decide(campaign.moment("setback"), recorded)
    recall_setback(step)


async def reflect(step: Step) -> None:
    campaign = step.local(PlanState)
    given = Result.of(campaign.setback, campaign.made_by)
    step.carry = await run_child(step, "@reflect", given, turn=campaign.replans + 1)


async def replan(step: Step) -> None:
    campaign = step.local(PlanState)
    assert campaign.setback is not None
    setback = campaign.setback.model_copy(update={"reflection": as_text(step.carry.value)})
    plan, made_by = await _approved_plan(step, "@replan", Result.of(setback, step.carry))
    replaced = [each.id for each in setback.plan.steps if each.id in setback.failed or each not in plan.steps]
    campaign.plan, campaign.made_by, campaign.setback = plan, made_by, None
    campaign.replans += 1
    campaign.done.clear()
    if not step.decided(campaign.moment("plan_revised")):
        await discard(step.drive, [paths.join(step.path, name) for name in replaced], inside=step.path)
        announce(step, "plan_revised", replaced=replaced)


def announce(step: Step, kind: str, **fields: Any) -> None:
    campaign = step.local(PlanState)
    if not step.decided(campaign.moment(kind)):
        step.decide(campaign.moment(kind), True)
        step.record(kind, plan=campaign.plan.model_dump(), **fields)


async def _approved_plan(step: Step, key: str, given: Result) -> tuple[Plan, Result]:
    campaign = step.local(PlanState)
    wanted = any("plan" in each.member.rules.approve for each in step.lineage())
    while True:
        made = await run_child(step, key, given, turn=campaign.turns[key] + 1, feedback=campaign.objection)
        answer = approval.ask(step, "plan", made.data, about=(made.reads[0], [*step.origin, key])) if wanted else None
        campaign.turns[key] += 1
        if not isinstance(answer, Reject):
            campaign.objection = ""
            return Plan.model_validate(answer.value if isinstance(answer, Edit) else made.value), made
        shown = made.value.model_dump_json(exclude_none=True)
        campaign.objection += f"A person rejected this plan: {shown}\nTheir reason: {answer.reason or 'none given'}\n"
