"""What a step's model must know of the plan around it, beyond the results that it is given."""

from troupeflow.engine import reads
from troupeflow.engine.step import OF_THE_PROMPT, Step
from troupeflow.nodes.prompts import input_sections, section, sections_of
from troupeflow.state.text import shorten
from troupeflow.state.values import plain, same_json

WORKER, FINISHER = "@worker", "@finisher"
_SHOWN = f"{OF_THE_PROMPT}plan"
_LONGEST_TASK, _LONGEST_INPUT = 200, 20_000


def plan_sections(step: Step) -> list[str]:
    plan = step.parent
    if not (plan and plan.member.kind == "plan_exec" and step.shown >= {"task", "input"}):
        return []
    shown = step.decided(_SHOWN)
    if step.trace.calls and shown is None:
        return []  # An earlier release began it. Under another prompt it would start again, and repeat its calls.
    tasks = _tasks_behind_results(step, plan)
    if step.trace.calls:  # A fork may have reworded a task since.
        tasks = {name: shown.get(name, task) for name, task in tasks.items()}
    lines = "\n".join(f"{name}: {task}" for name, task in tasks.items())
    sections = _plans_input(step, plan) + ([section("plan_steps", lines)] if tasks else [])
    if sections and shown != tasks:
        step.decide(_SHOWN, tasks)
    return sections


def _plans_input(step: Step, plan: Step) -> list[str]:
    """Only for the general worker, who may read the workspace anyway. An expert may be kept from it on purpose."""
    is_new = step.origin[-1] in (WORKER, FINISHER) and not same_json(plan.given.data, step.given.data)
    if not (is_new and input_sections(step, plan.given)):
        return []
    reads.note(step, reads.OUTER)
    if sum(map(len, whole := sections_of("plan_input", plan.given))) <= _LONGEST_INPUT:
        return whole
    advice = f"It is long. If you need it, read these entries of the workspace: {', '.join(plan.given.reads)}"
    return [section("plan_input", advice)] if plan.given.reads else []


def _tasks_behind_results(step: Step, plan: Step) -> dict[str, str]:
    if not step.given.joined or step.given is plan.given or not plan.trace.plan_events:
        return {}
    steps, names = plan.trace.plan_events[-1]["plan"]["steps"], plain(step.given.data)
    return {it["id"]: shorten(it["task"], _LONGEST_TASK) for it in steps if it["id"] in names}
