"""Warns of plans and repairs that can run, but that may repeat an effect or leave out a part of the goal."""

import re
import warnings
from collections.abc import Mapping

import networkx as nx

from troupeflow.engine.context import context_parameter
from troupeflow.engine.dag import as_graph, final_steps
from troupeflow.engine.member import Member, member_at
from troupeflow.engine.step import Step
from troupeflow.engine.undo import calls_not_undone
from troupeflow.nodes.planning.plan_reading import needs_of
from troupeflow.state import paths
from troupeflow.state.errors import Rejected, TroupeflowError
from troupeflow.state.plan import Plan, PlanStep, Setback
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text, same_json

_AN_EARLIER_STEP = re.compile(
    r"(?i)上一步|(?:上述|以上)(?:结果|信息|分析)|previous step|(?:根据|基于|from |results? of )(?:步骤|step) ?(\w+?)\b",
    re.A,
)
_GUARD = "To guard an effect, give the step or its tool `compensate` or `approve`."


def warn_of_missing_needs(step: Step, plan: Plan) -> None:
    goal = step.own_task or as_text(step.given.value)
    comes_first = same_json(step.given.data, step.run_task)  # Else "the previous step" may be the one before the plan.
    for each in plan.steps[1:]:
        found = None if each.needs else _AN_EARLIER_STEP.search(each.task)
        if found and found[0] not in goal and (found[1] in needs_of(plan) if found[1] else comes_first):
            _warn(f"The plan's step '{each.id}' says {found[0]!r}, but needs no step, so it gets no step's result.")


def warn_of_unread_tasks(step: Step, plan: Plan) -> None:
    """A function's input is the result of the steps that it needs, or else the goal."""
    first: dict[tuple[str, ...], PlanStep] = {}
    for each in plan.steps:
        twin = first.setdefault((str(each.agent), *each.needs), each)
        if twin.task != each.task and _cannot_read_a_task(step.member.members.get(str(each.agent))):
            _warn(
                f"The plan's steps '{twin.id}' and '{each.id}' give the function '{each.agent}' the same input. "
                "To read its step's task, it needs a parameter of the type Context, and `context.task`."
            )


def _cannot_read_a_task(member: Member | None) -> bool:
    settings = member.settings() if member and member.kind == "function" and not member.rules.input else None
    return isinstance(settings, Mapping) and callable(code := settings.get("code")) and not context_parameter(code)


def warn_of_rejections(failures: Mapping[str, TroupeflowError]) -> None:
    for name in (name for name, error in failures.items() if isinstance(error, Rejected)):
        _warn(
            f"A person rejected the step '{name}', and the plan is repaired, so another step may do its work unasked."
        )


def warn_of_repeats(step: Step, setback: Setback, new: Plan) -> None:
    """A planner may only have reworded a finished step, as in "Charge the card (done)", or given it another id."""
    old, graph = {it.id: it for it in setback.plan.steps}, as_graph(needs_of(new))
    changed = {it.id for it in new.steps if it.id in setback.finished and it != old[it.id]}
    for name in sorted(changed.union(*(nx.descendants(graph, it) for it in changed)) & setback.finished.keys()):
        if _has_effects(step, path := paths.join(step.path, name)):
            how = "changes" if name in changed else "changes the input of"
            _warn(f"The repaired plan {how} the finished step '{path}', so it runs again and is not undone. {_GUARD}")
    tasks = {it.id: it.task for it in (*old.values(), *new.steps)}

    def inputs(of: PlanStep) -> set[str]:
        return {tasks[name] for name in of.needs}

    for added in (it for it in new.steps if it.id not in old):
        for twin in (
            it
            for it in old.values()
            if (it.task, it.agent) == (added.task, added.agent) and inputs(it) == inputs(added)
        ):
            if _has_effects(step, paths.join(step.path, twin.id)) if twin.id in setback.finished else twin in new.steps:
                _warn(
                    f"The repaired plan's step '{added.id}' has the task of '{twin.id}', which is done twice. {_GUARD}"
                )


def warn_of_lost_results(setback: Setback, new: Plan) -> None:
    """A model may number its new steps from 1 again. Only a step that led to a failure has a reason to be redone."""
    graph, tasks = as_graph(needs_of(setback.plan)), {it.id: _letters(it.task) for it in new.steps}
    suspects = {it for name in setback.failed for it in nx.ancestors(graph, name)}
    for old in setback.plan.steps:
        is_replaced = old.id in tasks and not any(_letters(old.task) in task for task in tasks.values())
        if is_replaced and old.id in setback.finished and old.id not in suspects:
            task = shorten(old.task, 80)
            _warn(
                f"The repaired plan gives the finished step '{old.id}' another task. So the answer may lack {task!r}."
            )


def warn_of_a_lost_ending(setback: Setback, new: Plan) -> None:
    """Unless a step that is new or changed may stand in for it: the only final one, or one after all that it needed."""
    old, graph = {it.id: it for it in setback.plan.steps}, as_graph(needs_of(new))
    others, ends = [it.id for it in new.steps if it != old.get(it.id)], final_steps(needs_of(new))
    for name in final_steps(needs_of(setback.plan)):
        if name in graph or name in setback.finished or (len(ends) == 1 and ends[0] in others):
            continue
        inputs = set(old[name].needs) & graph.nodes
        stand_ins = (it for it in others if name in setback.failed or inputs <= nx.ancestors(graph, it))
        if not any(stand_ins):
            task = shorten(old[name].task, 80)
            _warn(f"The repaired plan has given up its last step, '{name}'. So the answer may lack {task!r}.")


def _has_effects(step: Step, path: str) -> bool:
    """Whether a finished step may have done something that is not undone."""
    entry = step.journal.ledger.trace(path).entry
    member = entry and member_at(step.execution.root, entry["origin"])
    if not member or member.rules.compensate:
        return False
    undone = {name for name, tool in member.rules.tools.items() if tool.compensate}
    return member.kind == "function" or bool(set(calls_not_undone(step.execution, path)) - undone)


def _letters(task: str) -> str:
    return re.sub(r"\W", "", task.casefold())


def _warn(notice: str) -> None:
    warnings.warn(notice, stacklevel=2)
