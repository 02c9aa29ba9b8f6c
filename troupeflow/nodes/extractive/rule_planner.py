"""A planner that needs no model: a search for each part of the goal, an analysis, and a report."""

import re
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from troupeflow.nodes.extractive.choices import asked_parts
from troupeflow.nodes.extractive.goal_parts import Part
from troupeflow.nodes.extractive.product_names import top_paths
from troupeflow.state.errors import PlanError, UsageError
from troupeflow.state.plan import Plan, PlanStep, Setback
from troupeflow.state.text import shorten
from troupeflow.state.values import as_text
from troupeflow.tools.documents.terms import is_chinese
from troupeflow.tools.errors import SearchUnavailable
from troupeflow.tools.search.source_tool import MAX_QUERY_CHARACTERS

MAX_PARTS = 12

_ENGLISH = SimpleNamespace(
    search="Search for",
    widen="Search more widely, with other words, for",
    colon=": ",
    comma=", ",
    analysis="Pick out what answers each question, keeping the source ids.",
    comparison="Set the findings side by side, keeping the source ids.",
    report="Write the report, citing the source ids. Say where nothing was found.",
    nothing=" Nothing was found for: {} ({}).",
)
_CHINESE = SimpleNamespace(
    search="搜索",
    widen="换用更宽泛的关键词搜索",
    colon="：",
    comma="、",
    analysis="挑出能回答各个问题的内容，保留来源编号。",
    comparison="逐项对比搜索结果，保留来源编号。",
    report="撰写报告并引用来源编号；没有找到的内容要如实说明。",
    nothing="没有找到：{}（{}）。",
)
_SEARCH_TASK = re.compile(
    f"(?:(?P<widen>{_ENGLISH.widen}|{_CHINESE.widen})|{_ENGLISH.search}|{_CHINESE.search})"
    "(?: ?“(?P<thing>.+?)”)?(?:(?:: |：)(?P<rest>.+))?"
)


def rule_planner(
    goal: Any, *, search: str | None = None, analysis: str | None = None, report: str | None = None
) -> Plan | dict[str, Any]:
    """Plans a search for each question in `goal`, or each thing that it compares, then an analysis and a report.

    Given a `Setback`, it widens a search that failed, gives one up that failed again, and repeats any other step.
    The keywords name the agents for each kind of step; set them with `functools.partial`.
    """
    return plan_by_rules(goal, (), search=search, analysis=analysis, report=report)


def plan_by_rules(
    goal: Any, tools: Iterable[object], *, search: str | None, analysis: str | None, report: str | None
) -> Plan | dict[str, Any]:
    """The folders among the `tools` tell which words of the goal are products."""
    if isinstance(goal, Setback):
        return _repair(goal)
    text = as_text(goal)
    if len(text) > MAX_QUERY_CHARACTERS:
        remedy = "Shorten it, or let a model plan"
        raise UsageError(f"the task is over {MAX_QUERY_CHARACTERS} characters, too long for rules", remedy, fatal=True)
    parts = asked_parts(text, top_paths(tools))
    if len(parts) > MAX_PARTS:
        remedy = "Split it into several tasks, or let a model plan"
        raise UsageError(f"the task has {len(parts)} parts, and rules plan up to {MAX_PARTS}", remedy, fatal=True)
    tasks = _tasks(text)
    asked = (_search_task(part, tasks.search, tasks) for part in parts)
    searches = [PlanStep(id=f"search{number}", task=task, agent=search) for number, task in enumerate(asked, 1)]
    sift = tasks.comparison if any(part.compared for part in parts) else tasks.analysis
    sifting = PlanStep(id="analysis", task=sift, needs=[step.id for step in searches], agent=analysis)
    return Plan(steps=[*searches, sifting, PlanStep(id="report", task=tasks.report, needs=["analysis"], agent=report)])


def completed_plan(plan: Plan, *, search: str, analysis: str, report: str) -> Plan:
    """A person's edit of a plan by rules. A step with no agent is a search, and the analysis gets every search."""
    steps = [step if step.agent else step.model_copy(update={"agent": search}) for step in plan.steps]
    searches, analyses, reports = ([it for it in steps if it.agent == name] for name in (search, analysis, report))
    if step := next((step for step in searches if step.needs), None):
        raise PlanError(f"with no model, step '{step.id}' can only be a search, and a search needs no other step")
    if (len(analyses), len(reports), len(steps)) != (1, 1, len(searches) + 2):
        raise PlanError(f"with no model, a plan has searches, then one step by {analysis} and one by {report}")
    sifting = analyses[0].model_copy(update={"needs": [step.id for step in searches]})
    return Plan(steps=[*searches, sifting, reports[0].model_copy(update={"needs": [sifting.id]})])


def searched_for(task: str) -> tuple[Part, bool]:
    """What a search step's task asks for, and whether widely. A task that a person reworded is a question."""
    found = _SEARCH_TASK.fullmatch(task)
    if not found:
        return Part(text=task), False
    if not found["thing"]:
        return Part(text=found["rest"] or task), bool(found["widen"])
    aspects = re.split(", |、", found["rest"]) if found["rest"] else []
    return Part(text=found["thing"], compared=True, aspects=aspects), bool(found["widen"])


def refuse_lost_searches(task: str) -> None:
    """Our wide search never fails by finding nothing. So one that the plan gave up met a fault, or took too long."""
    for start in (each.nothing.partition("{")[0] for each in (_ENGLISH, _CHINESE)):
        if lost := task.partition(start)[2]:
            raise SearchUnavailable(f"a search failed twice: {lost.rstrip('.。')}", "Run it again", fatal=True)


def _tasks(goal: str) -> SimpleNamespace:
    return _CHINESE if is_chinese(goal) else _ENGLISH


def _search_task(part: Part, verb: str, tasks: SimpleNamespace) -> str:
    if not part.compared:
        return f"{verb}{tasks.colon}{part.text}"
    aspects = tasks.colon + tasks.comma.join(part.aspects) if part.aspects else ""
    return f"{verb}{' ' if tasks is _ENGLISH else ''}“{part.text}”{aspects}"


def _repair(setback: Setback) -> Plan | dict[str, Any]:
    tasks = _tasks(as_text(setback.goal))
    changed: dict[str, PlanStep] = {}
    given_up: dict[str, str] = {}
    for step in (step for step in setback.plan.steps if step.id in setback.failed):
        part, widened = searched_for(step.task)
        if not _SEARCH_TASK.fullmatch(step.task):
            changed[step.id] = step
        elif widened:
            given_up[step.id] = tasks.nothing.format(part.text, shorten(setback.failed[step.id], 200))
        else:
            changed[step.id] = step.model_copy(update={"task": _search_task(part, tasks.widen, tasks)})
    if not given_up:
        return Plan(steps=list(changed.values()))
    for step in setback.plan.steps:
        if notes := "".join(given_up.get(need, "") for need in step.needs):
            needs = [need for need in step.needs if need not in given_up]
            changed[step.id] = step.model_copy(update={"needs": needs, "task": step.task + notes})
    return {"steps": [step.model_dump() for step in changed.values()], "drop": list(given_up)}
