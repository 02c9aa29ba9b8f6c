"""Reads plans as models really write them, and checks them before any step runs."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import networkx as nx
from pydantic import BaseModel, ValidationError

from troupeflow.engine.dag import as_graph, final_steps, structural_fault
from troupeflow.models.loose_json import find_json, has_a_key
from troupeflow.state import paths
from troupeflow.state.errors import PlanError
from troupeflow.state.plan import Plan, PlanStep, Setback
from troupeflow.state.text import shorten
from troupeflow.state.values import encode, plain

T = TypeVar("T")

MOST_STEPS = 200

_STEPS = ("steps", "plan", "tasks", "subtasks", "newsteps", "步骤", "计划")
_DROP = ("drop", "remove")
_ID = ("id", "stepid", "taskid", "name", "step", "编号")
_TASK = ("task", "description", "instruction", "instructions", "action", "goal", "title", "任务", "描述")
_NEEDS = ("needs", "dependson", "dependencies", "depends", "deps", "after", "requires", "依赖")
_NEEDS_OR_NOTES = ("need", "dependon", "dependency", "prerequisites", "inputfrom", "前置步骤", "前置任务", "依赖步骤")
_AGENT = ("agent", "agents", "assignee", "expert", "执行者")
_NOBODY = ("", "none", "null", "default", "无")


class Revision(BaseModel):
    """What a replanner answers: new or replaced steps, and the ids of those to drop."""

    steps: list[PlanStep]
    drop: list[str] = []


@dataclass(frozen=True)
class Roster:
    agents: Collection[str] = ()
    tools: Collection[str] = ()


def needs_of(plan: Plan) -> dict[str, list[str]]:
    return {step.id: step.needs for step in plan.steps}


def read_plan(answer: Any, roster: Roster) -> Plan:
    """From a reply's text, a dict, a list of steps or a `Plan`. Raises `PlanError` with the exact fault."""
    return _checked(_read(answer, roster).steps)


def read_revision(answer: Any, roster: Roster, setback: Setback) -> Plan:
    """The whole plan, once a replanner's answer is applied to it."""
    revision = _read(answer, roster, setback)
    _refuse_repeats(revision.steps)
    old, new = {step.id: step for step in setback.plan.steps}, {step.id: step for step in revision.steps}
    for name in revision.drop:
        if name not in old:
            raise PlanError(f"it drops '{name}', which is not in the plan (steps: {', '.join(old)})")
    steps = {name: step for name, step in old.items() if name not in revision.drop or name in new} | new
    # Models often add a stand-in under a new id, and forget to drop the step that it stands in for.
    added = {name: [it for it in step.needs if it not in old] for name, step in new.items() if name not in old}
    left = [name for name in setback.failed if name in steps and name not in new]
    unneeded = final_steps({name: step.needs for name, step in steps.items()})
    # No later step shows what took the place of these, so a chain of new steps counts for one.
    ends = [name for name in final_steps(needs_of(setback.plan)) if name in left]
    chains = max(len(final_steps(added)), sum(not needs for needs in added.values()))
    if lost := [*(name for name in left if name not in unneeded), *left[len(added) :], *ends[chains:]]:
        raise PlanError(
            f"step '{lost[0]}' failed and is left as it was. Give it again under the same id, changed or not, "
            "or drop it and give again each step that needs it"
        )
    plan = _checked([step for name, step in steps.items() if name not in left])
    for name in ends:
        warnings.warn(
            f"The repaired plan neither drops the failed step '{name}' nor gives it again. Its task, "
            f"{shorten(old[name].task, 80)!r}, is left to the new steps: {', '.join(added)}.",
            stacklevel=1,
        )
    return plan


def _checked(steps: list[PlanStep]) -> Plan:
    if not steps:
        raise PlanError("the plan has no steps")
    _refuse_too_many(steps)
    _refuse_repeats(steps)
    plan = Plan(steps=steps)
    if fault := structural_fault(needs_of(plan)):
        raise PlanError(fault)
    return plan


def _refuse_too_many(steps: Collection[object]) -> None:
    if len(steps) > MOST_STEPS:
        raise PlanError(f"the plan has {len(steps)} steps, and the most is {MOST_STEPS}")


def _refuse_repeats(steps: list[PlanStep]) -> None:
    for name, count in Counter(step.id for step in steps).items():
        if count > 1:
            raise PlanError(f"{count} steps have the id '{name}', and each needs its own")


def _read(answer: Any, roster: Roster, setback: Setback | None = None) -> Revision:
    if not (found := last_plan(answer, _steps_and_drops) or last_plan(answer, _only_drops)):
        raise PlanError('it holds no complete JSON object with a list of "steps", each an object with "id" and "task"')
    steps, drop = found
    _refuse_too_many(steps)
    read, dropped = [_step(item, number, roster) for number, item in enumerate(steps, 1)], _ids(drop, ())
    old = needs_of(setback.plan) if setback else {}
    gone = {*dropped, *(setback.failed if setback else ())} - {step.id for step in read}
    for at, item in enumerate(steps):
        earlier = {step.id for step in read[:at]} | (old.keys() - gone - {step.id for step in read[at:]})
        if needs := _needs_in_other_words(item, earlier):
            read[at] = read[at].model_copy(update={"needs": needs})
    # A model that is told to give only what has changed may leave out a step's needs.
    if setback and isinstance(answer, str):
        for at in (at for at, item in enumerate(steps) if _field(item, _NEEDS + _NEEDS_OR_NOTES) is None):
            later = nx.descendants(as_graph({**old, **{step.id: step.needs for step in read}}), read[at].id)
            kept = [name for name in old.get(read[at].id, ()) if name not in gone | later]
            read[at] = read[at].model_copy(update={"needs": kept})
    return Revision(steps=read, drop=dropped)


def _needs_in_other_words(item: Mapping[str, Any], earlier: set[str]) -> list[str]:
    """A key such as "prerequisites" may also hold prose, so it counts only if it names `earlier` steps."""
    named = _field(item, _NEEDS_OR_NOTES) if _field(item, _NEEDS) is None else None
    ids = [*map(str, named)] if isinstance(named, list) else [str(named)]
    return ids if named and set(ids) <= earlier else []


def last_plan(answer: Any, plan_in: Callable[[Any], T | None]) -> T | None:
    """A model that shows a draft first means its last, so a draft must not pass for a last one that is broken."""
    if not isinstance(answer, str):
        return plan_in(plain(encode(answer)))
    found = find_json(answer)
    for value, end in zip(found.values[::-1], found.ends[::-1], strict=True):
        if (plan := plan_in(value)) is not None:
            if re.match(r"\s*,\s*{", answer[end:]) or has_a_key(
                answer[end:], (*_STEPS, "task", "任务", "tool", "drop")
            ):
                raise PlanError("more of the plan follows its closing bracket. Give all of it as one valid JSON object")
            return plan
    return None


def _steps_and_drops(value: Any) -> tuple[list[Any], Any] | None:
    if isinstance(value, list):
        return (value, None) if value and all(isinstance(item, dict) for item in value) else None
    if not isinstance(value, dict):
        return None
    if isinstance(steps := _field(value, _STEPS), dict):
        return _steps_and_drops(steps) or _only_drops(steps)
    return (steps, _field(value, _DROP)) if isinstance(steps, list) else None


def _only_drops(value: Any) -> tuple[list[Any], Any] | None:
    drop = isinstance(value, dict) and _field(value, _STEPS) is None and _field(value, _DROP)
    return ([], drop) if drop else None


def _field(item: Mapping[str, Any], spellings: tuple[str, ...]) -> Any:
    fields = {re.sub(r"[\s_-]", "", key).lower(): value for key, value in item.items()}
    return next((fields[name] for name in spellings if fields.get(name) is not None), None)


def _step(item: Any, number: int, roster: Roster) -> PlanStep:
    if not isinstance(item, dict):
        raise PlanError(f'step {number} is {shorten(repr(item), 60)}, not an object with "id", "task" and "needs"')
    given_id, task = _field(item, _ID), _field(item, _TASK)
    name = _id(number if given_id is None else given_id)
    if not isinstance(task, str) or not task.strip():
        raise PlanError(f"step '{name}' has no \"task\" in words")
    named = _field(item, _AGENT)
    agents = [_agent(each, name, roster) for each in (named if isinstance(named, list) else [named])]
    team = list(dict.fromkeys(filter(None, agents)))
    try:
        return PlanStep(
            id=name,
            task=task.strip(),
            needs=_ids(_field(item, _NEEDS), _NOBODY),
            agent=team if len(team) > 1 else team[0] if team else None,
            merge=str(item.get("merge") or "best").strip().lower() if len(team) > 1 else None,  # type: ignore[arg-type]
        )
    except ValidationError:
        raise PlanError(f"step '{name}' has the merge {item['merge']!r}, not best, vote or fusion") from None


def _id(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not str(value).strip():
        raise PlanError(f"{shorten(repr(value), 60)} is not a step's id")
    return paths.safe_name(str(value))


def _ids(value: Any, nothing: tuple[str, ...]) -> list[str]:
    if isinstance(value, str):
        value = [part for part in re.split("[,，、]", value) if part.strip().lower() not in ("", *nothing)]
    items = value if isinstance(value, list) else [] if value is None else [value]
    return list(dict.fromkeys(_id(item) for item in items if item not in (None, "")))


def _agent(named: Any, step: str, roster: Roster) -> str | None:
    if named is None:
        return None
    name = str(named).strip()
    if name in roster.agents:
        return name
    if alike := [agent for agent in roster.agents if agent.casefold() == name.casefold()]:
        return alike[0]
    if name.lower() in _NOBODY or name in roster.tools:  # Naming the tool means the worker that has it.
        return None
    choices = f"agents: {', '.join(roster.agents)}" if roster.agents else 'there are none, so leave "agent" out'
    raise PlanError(f"step '{step}' names the agent '{name}', which does not exist ({choices})")
