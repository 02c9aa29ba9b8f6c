"""The planner, the reflector, the replanner and the summing up: `PlanExec`'s own steps."""

import functools
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from troupeflow.engine.approval import REJECTED
from troupeflow.engine.member import Member
from troupeflow.engine.step import Step
from troupeflow.models.names import ModelSpec
from troupeflow.models.objects import describe
from troupeflow.nodes.agent.agent_tool import AgentTool
from troupeflow.nodes.agent.toolbox import listed
from troupeflow.nodes.builtin import Adviser, Builtin, consult, unchanged
from troupeflow.nodes.outputs import as_output, read_output, typed_result
from troupeflow.nodes.planning.plan_reading import Revision, Roster, read_plan, read_revision
from troupeflow.nodes.planning.plan_sections import plan_sections
from troupeflow.nodes.prompts import fill, fill_or_add, input_sections, section, sections_of
from troupeflow.state.errors import PlanError
from troupeflow.state.plan import Plan, Setback

_REFUSED = " A person refused it. Unless their reason asks for a change, do not do it in another way."
_WHO = """\
A step with no "agent" is done by a general worker, who has these tools:
{tools}

Agents, whom you may name in a step's "agent" when their description fits it:
{agents}"""

PROMPTS = {
    "plan": f"""\
You plan how to reach a goal. Others carry out the steps.

{_WHO}

- Give each step one thing to do that its worker can finish with the tools above. Use as few steps as will do.
- Write each task so that it stands alone: its worker sees only the goal, that task and the results that it needs.
- In "needs", list only the steps whose results it truly uses. Steps that do not need each other run at the same time.
- Leave out no part of the goal, and end with a step that gives what was asked for.
- Write the tasks in the language of the goal.
{{instructions}}
Reply with one JSON object and nothing else, shaped like this:
{{"steps": [{{"id": "a", "task": "…", "needs": []}}, {{"id": "b", "task": "…", "needs": ["a"]}}]}}""",
    "team": """\
Where a second opinion is worth its cost, "agent" may list several, with "merge": "best", "vote" or "fusion".""",
    "reflect": """\
Part of a plan failed. In a few sentences, in the language of the goal, say why each failed step failed and what should
be done differently: other keywords, another tool or agent, a smaller step, or going on without it.

Tools:
{tools}

Agents:
{agents}""",
    "replan": f"""\
Part of a plan failed. Repair that part, as the reflection advises.

{_WHO}

- Give only new or changed steps. One with the id of an earlier step replaces it.
- Deal with every failed step: replace it with a different approach or another agent, or list its id in "drop" and give
  again each step that needed it.
- Finished steps are kept, and new steps may need them. Do not give them again, unless they must be redone.
- Write the tasks in the language of the goal.
{{instructions}}
Reply with one JSON object and nothing else, shaped like this:
{{"steps": [{{"id": "a", "task": "…", "needs": []}}], "drop": []}}""",
    "work": """\
You carry out one step of a larger plan. Do that step alone, with your tools where they help, and reply with its full
result, in the language of the task. Whoever goes on from it sees only your reply. If a search finds nothing, try other
words. State no fact that you did not find or were not given. After each claim from a source, put that source's mark
exactly as it was shown to you in square brackets, and keep the marks that are in your input.
{instructions}""",
    "synthesize": """\
Write the final answer to the task from the results below, in the language of the task. Cover every result, add no fact
of your own, and keep the source marks in square brackets beside the claims that they support.
{instructions}""",
}


class Planning:
    def __init__(
        self,
        planner: Adviser,
        model: ModelSpec,
        tools: Mapping[str, AgentTool],
        agents: Mapping[str, Member],
        instructions: str,
        prompts: Mapping[str, str],
    ) -> None:
        self.planner, self.model, self.roster = planner, model, Roster(agents, tools)
        team = [f"- {name}: {agent.description}" for name, agent in agents.items()] or ["(none)"]
        team += [prompts["team"]] if len(agents) > 1 else []
        extra = f"\n{instructions}\n" if instructions else ""
        who = {"tools": listed(tools), "agents": "\n".join(team)}
        self.prompts = {
            name: fill_or_add(fill(prompt, **who), PROMPTS.get(name, ""), instructions=extra).strip()
            for name, prompt in prompts.items()
        }
        self.read_plan = functools.partial(read_plan, roster=self.roster)

    def plan_step(self, fixed: Plan | None) -> Builtin:
        async def plan(step: Step) -> Plan:
            if fixed and not step.feedback:
                return fixed
            return await consult(step, self.prompts["plan"], self.read_plan, schema=Plan, error_kind=PlanError)

        settings = (self.prompts["plan"], fixed)
        return Builtin("@plan", plan, adviser=self.planner, settings=settings, accept=self.read_plan)

    def reflect_step(self) -> Builtin:
        # A planner that is a workflow plans, and no more: an agent lends its model, and others get the plain facts.
        by_rule = isinstance(self.planner, Member) and self.planner.kind != "agent"
        adviser = getattr(self.planner, "model", None) if isinstance(self.planner, Member) else self.planner

        async def reflect(step: Step) -> str:
            setback = step.given.value
            if by_rule:
                return "\n".join(f"Step '{name}' failed: {why}" for name, why in setback.failed.items())
            return await consult(step, self.prompts["reflect"], str.strip, body=_shown(step, setback))

        return Builtin("@reflect", reflect, adviser=adviser, settings=(self.prompts["reflect"],))

    def replan_step(self) -> Builtin:
        async def replan(step: Step) -> Plan:
            setback = step.given.value
            read = functools.partial(read_revision, roster=self.roster, setback=setback)
            body = _shown(step, setback)
            return await consult(step, self.prompts["replan"], read, schema=Revision, body=body, error_kind=PlanError)

        settings = (self.prompts["replan"],)
        return Builtin("@replan", replan, adviser=self.planner, settings=settings, accept=self.read_plan)

    def synthesize_step(self, output: type[BaseModel] | None) -> Builtin:
        prompt = self.prompts["synthesize"] + (f"\n\n{describe(output)}" if output else "")

        async def synthesize(step: Step) -> Any:
            assert step.parent is not None
            body = [*input_sections(step, step.parent.given), *sections_of("result", step.given), *plan_sections(step)]
            read = (lambda text: typed_result(read_output(output, text))) if output else str.strip
            return await consult(step, prompt, read, schema=output, body=body, final=not output)

        accept = functools.partial(as_output, output) if output else unchanged
        return Builtin("@synthesize", synthesize, adviser=self.model, settings=(prompt,), accept=accept)


def _shown(step: Step, setback: Setback) -> list[str]:
    assert step.parent is not None
    return [
        *input_sections(step, step.parent.given),
        section("plan", setback.plan.model_dump_json(exclude_none=True)),
        *(section("finished", start, name) for name, start in setback.finished.items()),
        *(section("failed", why + _REFUSED * (REJECTED in why), name) for name, why in setback.failed.items()),
        *([section("reflection", setback.reflection)] if setback.reflection else []),
    ]
