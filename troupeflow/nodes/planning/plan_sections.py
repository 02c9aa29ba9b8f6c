"""What a step's model must know of the plan around it, beyond the results that it is given."""

from troupeflow.engine import reads
from troupeflow.engine.step import Step
from troupeflow.nodes.prompts import input_sections, section, sections_of
from troupeflow.state.messages import load_message
from troupeflow.state.text import shorten
from troupeflow.state.values import plain, same_json

_LONGEST_TASK = 200


def plan_sections(step: Step) -> list[str]:
    """What the plan was given, unless the prompt has that anyway, and the task behind each of several results."""
    plan = step.parent
    if not (plan and plan.member.kind == "plan_exec" and step.shown >= {"task", "input"}) or _began_without(step):
        return []
    sections = [section("plan_goal", plan.own_task)] if plan.own_task else []
    if (
        step.name != "@synthesize"
        and input_sections(step, plan.given)
        and not same_json(plan.given.data, step.given.data)
    ):
        sections += sections_of("plan_input", plan.given)
    if sections:
        reads.note(step, reads.OUTER)
    if step.given.joined and step.given is not plan.given and plan.trace.plan_events:
        steps, names = plan.trace.plan_events[-1]["plan"]["steps"], plain(step.given.data)
        tasks = [f"{it['id']}: {shorten(it['task'], _LONGEST_TASK)}" for it in steps if it["id"] in names]
        sections += [section("plan_steps", "\n".join(tasks))] if tasks else []
    return sections


def _began_without(step: Step) -> bool:
    """Under another prompt, a step that an earlier release began would start again, and repeat its tool calls."""
    sent = (load_message(message).text for message in step.trace.messages if message["type"] == "human")
    return bool(step.trace.calls) and not any("<plan_" in text for text in sent)
