import copy
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Unpack

from troupeflow.engine.children import run_child
from troupeflow.engine.dag import final_steps, gathered, run_dag
from troupeflow.engine.member import Member
from troupeflow.engine.step import Result, Step
from troupeflow.graphs.agent import Agent
from troupeflow.graphs.competitive import Competitive
from troupeflow.graphs.members import AdviserLike, MemberLike, to_adviser, to_members
from troupeflow.graphs.options import Options, whole_number
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.names import ModelSpec
from troupeflow.nodes.agent.toolbox import to_tools
from troupeflow.nodes.outputs import as_output, output_class, typed_result
from troupeflow.nodes.planning import plan_progress
from troupeflow.nodes.planning import planner as planning
from troupeflow.nodes.planning.plan_progress import PlanState
from troupeflow.nodes.planning.plan_reading import needs_of
from troupeflow.nodes.planning.plan_sections import FINISHER, WORKER
from troupeflow.state.errors import OutputError, UsageError
from troupeflow.state.plan import Plan, PlanStep
from troupeflow.state.values import restore

TEAM = "@team"


class PlanExec(Workflow):
    """A planner divides the task into steps, the steps run, and the plan is repaired if one fails.

    `planner` is a model, a workflow or a function, and `plan` is a first plan of your own. A step goes to one of
    `agents`, or else to `model` with `tools`. `model` also writes the final answer, whose type is `output`.
    `step_timeout` and `step_check` apply to each step. After `max_replans` repairs, a failure fails the run.
    """

    kind = "plan_exec"
    PROMPTS: ClassVar = planning.PROMPTS
    PLANS = True

    def __init__(
        self,
        *,
        tools: Sequence[Any] = (),
        agents: Sequence[MemberLike] = (),
        model: ModelSpec = None,
        planner: AdviserLike = None,
        instructions: str = "",
        plan: Plan | dict[str, Any] | list[Any] | str | None = None,
        output: Any = None,
        max_replans: int = 3,
        max_parallel: int = 8,
        step_timeout: float | None = None,
        step_check: Callable[[Any], Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.model, self.output = model, (output := output_class(output))
        self.max_replans = whole_number("max_replans", max_replans, 0)
        self.max_parallel = whole_number("max_parallel", max_parallel, 1)
        for agent in to_members(agents, "agents"):
            if self.add_member(agent) != agent.name:
                raise UsageError(f"two agents are called '{agent.name}'", "Give each a name of its own.")
        adviser = model if planner is None else to_adviser(planner)
        steps = planning.Planning(adviser, model, to_tools(tools), dict(self.members), instructions, self.prompts)
        self._limits: dict[str, Any] = {"timeout": step_timeout, "check": step_check}
        work: dict[str, Any] = {"model": model, "tools": tools, **self._limits}
        self.add_member(Agent("worker", steps.prompts["work"], workspace=True, **work), WORKER)
        if output:  # As a plan's only final step it gives the typed output itself, which saves a call.
            self.add_member(Agent("worker", steps.prompts["work"], workspace=True, output=output, **work), FINISHER)
        self.add_member(steps.plan_step(None if plan is None else steps.read_plan(plan)))
        self.add_member(steps.reflect_step())
        self.add_member(steps.replan_step())
        self.add_member(steps.synthesize_step(output))
        self._teams: dict[str, Member] = {}

    def wire(self, graph: Wiring) -> None:
        graph.node("plan", plan_progress.make_plan, runs="@plan")
        graph.node("execute", self._execute, runs_plan=True)
        graph.node("reflect", plan_progress.reflect, runs="@reflect")
        graph.node("replan", plan_progress.replan, runs="@replan")
        graph.node("synthesize", self._synthesize, runs="@synthesize")
        graph.edge(START, "plan")
        graph.edge("plan", "execute")
        graph.branch("execute", _failed_or_done, {"failed": "reflect", "done": "synthesize"})
        graph.edge("reflect", "replan")
        graph.edge("replan", "execute")
        graph.edge("synthesize", END)

    async def _execute(self, step: Step) -> None:
        if plan_progress.recall_setback(step):
            return
        plan = step.local(PlanState).plan
        needs, by_id = needs_of(plan), {each.id: each for each in plan.steps}
        finals = final_steps(needs)

        async def run_one(name: str, given: Result, sees: Callable[[str], bool]) -> Result:
            key, last = self._key_of(by_id[name], last=finals == [name]), finals == [name] and not self.output
            return await run_child(
                step, key, given, name=name, task=by_id[name].task, sees=sees, final=last, grounded=True
            )

        failures = await run_dag(step, needs, run_one, max_parallel=self.max_parallel, keep_going=True)
        if failures:
            plan_progress.note_setback(step, failures, self.max_replans)

    async def _synthesize(self, step: Step) -> None:
        finals = final_steps(needs_of(step.local(PlanState).plan))
        answer = self._without_a_call(gathered(step, finals))
        results = Result.join({name: step.result(name) for name in finals})
        step.carry = answer or await run_child(step, "@synthesize", results, final=True)
        plan_progress.announce(step, "plan_completed")

    def _without_a_call(self, results: Result) -> Result | None:
        has_model = self.model is not None or os.environ.get("TROUPEFLOW_MODEL")
        if not self.output:
            return None if results.joined and has_model else results
        if results.joined:
            return None
        try:
            return replace(results, data=typed_result(self.accept(restore(results.data))).data, path=None)
        except OutputError:
            return None

    def _key_of(self, step: PlanStep, last: bool) -> str:
        if isinstance(step.agent, list):
            return TEAM + json.dumps([step.merge, *step.agent], ensure_ascii=False)
        return step.agent or (FINISHER if last and self.output else WORKER)

    def child(self, key: str) -> Member:
        if not key.startswith(TEAM):
            return self.members[key] if key.startswith("@") else self._with_step_limits(self.members[key])
        if key not in self._teams:
            merge, *names = json.loads(key.removeprefix(TEAM))
            rivals: list[Any] = [self.members[name] for name in names]
            self._teams[key] = Competitive(rivals, merge=merge, lead=self.model, name="team", **self._limits)
        return self._teams[key]

    def _with_step_limits(self, expert: Member) -> Member:
        """It may also be used outside this plan, so only a copy has the limits. The work stays its own."""
        if (rules := expert.rules.within(**self._limits)) == expert.rules:
            return expert
        limited = copy.copy(expert)
        vars(limited).update(rules=rules, perform=expert.perform)
        return limited

    def accept(self, value: Any) -> Any:
        return as_output(self.output, value) if self.output else value

    def settings(self) -> tuple[Any, ...]:
        return (self.output, self.max_replans)


def _failed_or_done(step: Step) -> str:
    return "failed" if step.local(PlanState).setback else "done"
