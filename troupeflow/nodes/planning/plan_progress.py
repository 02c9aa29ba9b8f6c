"""Carries a plan through its life: approval, setbacks and repairs.

A round that ended in a setback is recorded as a decision. A replay skips such a round, since the steps that it ran may
have been replaced since, and goes on to the repair.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from troupeflow.engine import approval
from troupeflow.engine.children import run_child
from troupeflow.engine.execution import Paused
from troupeflow.engine.memo import fields_of
from troupeflow.engine.step import Result, Step
from troupeflow.engine.undo import calls_not_undone, discard
from troupeflow.nodes.planning import plan_warnings
from troupeflow.state import paths
from troupeflow.state.errors import Fault, ModelError, PlanError, StepError, TroupeflowError
from troupeflow.state.plan import Plan, Setback
from troupeflow.state.questions import Edit, Reject
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text, fingerprint

_START_OF_A_RESULT = 500
_SAME_PLAN = "The planner gave the rejected plan again. Edit the plan, approve it, or cancel the run."


@dataclass
class PlanState:
    made_by: Result | None = None
    """The entry that holds the plan."""
    replans: int = 0
    setback: dict[str, dict[str, str]] | None = None
    """Why steps of the last round `failed`, and how those that `finished` begin."""
    turns: Counter[str] = field(default_factory=Counter)

    @property
    def plan(self) -> Plan:
        assert self.made_by is not None
        return Plan.model_validate(self.made_by.value)

    def moment(self, what: str) -> str:
        return f"{what} {self.replans} {fingerprint(self.plan.model_dump())}"


async def make_plan(step: Step) -> None:
    made_by = await _approved_plan(step, "@plan", step.given)
    planning = step.local(PlanState)
    planning.made_by = made_by
    if not step.decided(planning.moment("plan_created")):
        plan_warnings.warn_of_missing_needs(step, planning.plan)
        plan_warnings.warn_of_unread_tasks(step, planning.plan)
    announce(step, "plan_created")


def recall_setback(step: Step) -> bool:
    planning = step.local(PlanState)
    planning.setback = step.decided(planning.moment("setback"))
    return planning.setback is not None


def note_setback(step: Step, failures: Mapping[str, TroupeflowError], max_replans: int) -> None:
    """Raises if the failures are past repair."""
    planning, first = step.local(PlanState), next(iter(failures.values()))
    if fatal := next((error for error in failures.values() if error.fatal), None):
        raise fatal
    worked = {name: calls_not_undone(step.execution, paths.join(step.path, name)) for name in failures}
    for name, error in failures.items():
        calls = step.journal.ledger.trace(error.step or "").calls.values()
        has_a_saved_graph = type(error) is StepError and any(it["type"] == "graphs_stopped" for it in calls)
        if error.passing and (has_a_saved_graph or (isinstance(error, ModelError) and worked[name])):
            raise error  # A resume goes on from the step's calls, where a new step would repeat them.
    if not max_replans:
        raise first
    if planning.replans >= max_replans:
        cause = f"it still fails after {max_replans} replan{'s' * (max_replans > 1)}: {first.cause}"
        remedy = first.remedy or "Give the plan better tools, or raise `max_replans`."
        raise PlanError(cause, remedy, step=first.step, layer=first.layer) from first
    if not step.asks_about_plans:
        plan_warnings.warn_of_rejections(failures)
    finished = [each.id for each in planning.plan.steps if each.id in step.progress.visited and step.finished(each.id)]
    planning.setback = {
        "failed": {name: _told(error, worked[name]) for name, error in failures.items()},
        "finished": {name: shorten(as_text(step.result(name).value), _START_OF_A_RESULT) for name in finished},
    }
    step.decide(planning.moment("setback"), planning.setback)
    step.progress.writers.clear()  # The round that succeeds updates the typed state, for all steps that still count.


def _told(error: TroupeflowError, worked: list[str]) -> str:
    done = f" Its calls of {', '.join(worked)} had worked, and are not undone." if worked else ""
    return str(Fault(type="StepError", cause=error.cause, remedy=error.remedy)) + done


async def reflect(step: Step) -> None:
    planning = step.local(PlanState)
    assert planning.made_by is not None
    given = Result.of(_setback(step), planning.made_by)
    step.carry = await run_child(step, "@reflect", given, turn=planning.replans + 1)


async def replan(step: Step) -> None:
    planning, setback = step.local(PlanState), _setback(step, reflection=as_text(step.carry.value))
    planning.made_by = await _approved_plan(step, "@replan", Result.of(setback, step.carry))
    planning.setback, planning.replans, kept = None, planning.replans + 1, planning.plan.steps
    replaced = [each.id for each in setback.plan.steps if each.id in setback.failed or each not in kept]
    if not step.decided(planning.moment("plan_revised")):
        inside = [paths.join(step.path, name) for name in replaced]
        plan_warnings.warn_of_repeats(step, setback, planning.plan)
        step.progress.dropped += await discard(step.execution, inside, inside=step.path)
        announce(step, "plan_revised", replaced=replaced)
        plan_warnings.warn_of_lost_results(setback, planning.plan)
        plan_warnings.warn_of_a_lost_ending(setback, planning.plan)


def _setback(step: Step, reflection: str = "") -> Setback:
    planning, goal = step.local(PlanState), step.own_task or step.given.value
    about: dict[str, Any] = {"replan": planning.replans + 1, "reflection": reflection, **(planning.setback or {})}
    return Setback(goal=goal, plan=planning.plan, **about)


def announce(step: Step, kind: str, **fields: Any) -> None:
    planning = step.local(PlanState)
    if not step.decided(planning.moment(kind)):
        step.decide(planning.moment(kind), True)
        step.record(kind, plan=planning.plan.model_dump(), **fields)


async def _approved_plan(step: Step, key: str, given: Result) -> Result:
    turns, ledger, objection = step.local(PlanState).turns, step.journal.ledger, ""
    rejected: list[Any] = []
    while True:
        turns[key] += 1
        made = await run_child(step, key, given, turn=turns[key], feedback=objection)
        entry = ledger.entries[path := made.reads[0]]
        is_asked = step.asks_about_plans or approval.question_about(step, "plan", made.data, path)
        if not is_asked or entry["details"].get("approved"):
            return made
        try:
            answer = approval.ask(step, "plan", made.data, about=(path, [*step.origin, key]))
        except Paused:
            if made.data in rejected:  # Rules, unlike a model, cannot heed a reason.
                raise step.execution.pause("question", _SAME_PLAN) from None
            raise
        if isinstance(answer, Edit):  # The entry shows, and a fork starts from, the plan that was carried out.
            edited = {"value": answer["value"], "details": {"edited": True, "approved": True}}
            step.journal.append("step_completed", path, **fields_of(entry) | edited)
            return step.result(paths.numbered(key, turns[key]))
        if not isinstance(answer, Reject):
            return made
        rejected.append(made.data)
        shown = made.value.model_dump_json(exclude_none=True)
        objection += f"A person rejected this plan: {shown}\nTheir reason: {answer.reason or 'none given'}\n"
