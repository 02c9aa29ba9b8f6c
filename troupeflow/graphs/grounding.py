"""Makes a pattern a research job, by briefing each of its models for its role, and by verifying its report."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TypeVar, Unpack

from troupeflow.engine.children import run_child
from troupeflow.engine.member import Member
from troupeflow.engine.step import Step
from troupeflow.graphs.agent import Agent
from troupeflow.graphs.options import Options
from troupeflow.graphs.sequential import Sequential
from troupeflow.graphs.wiring import Action
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.names import ModelSpec
from troupeflow.nodes.agent.tool import Tool
from troupeflow.nodes.builtin import Builtin
from troupeflow.nodes.planning.plan_sections import FINISHER, WORKER
from troupeflow.nodes.research import verifying
from troupeflow.nodes.research.first_search import Search
from troupeflow.nodes.research.instructions import CALLING, PLANNING
from troupeflow.nodes.research.roles import Planner, Role, Worker, Writer

Pattern = TypeVar("Pattern", bound=Member)


def brief(flow: Pattern, tools: Sequence[object]) -> Pattern:
    """`flow` is a new `PlanExec`, `ReWOO` or `Router.by_cost`. Those of `tools` that search make the first search."""
    for tool in (it.fn for it in tools if isinstance(it, Tool) and isinstance(it.fn, Search)):
        warnings.warn(f"'{tool.name}' is inside Tool(…), so it is searched only if the model calls it.", stacklevel=1)
    if not (searches := [tool for tool in tools if isinstance(tool, Search)]):
        return flow
    planner, worker, writer = Planner(searches, PLANNING), Worker(searches, has_tools=True), Writer(searches)
    roles: dict[str, dict[str, Role]] = {
        "plan_exec": {"@plan": planner, "@replan": planner, WORKER: worker, FINISHER: worker, "@synthesize": writer},
        "rewoo": {"@plan": Planner(searches, CALLING), "@solve": writer},
        "router": {"direct": Role(), "react": Writer(searches, has_tools=True)},
    }
    for key, role in roles[flow.kind].items():
        if isinstance(member := flow.members.get(key), Agent | Builtin):
            member.briefing = role
    if flow.kind == "router":
        brief(flow.members["plan"], tools)
    return flow


class _Verified(Sequential):
    def _turn_of(self, key: str, final: bool) -> Action:
        async def draft(step: Step) -> None:  # Only the writer can act on why a check failed.
            step.carry = await run_child(step, key, step.carry, feedback=step.feedback)

        return draft if key == "draft" else super()._turn_of(key, final)


def verified(draft: Workflow, model: ModelSpec, instructions: str = "", **options: Unpack[Options]) -> Sequential:
    """`draft`, then `model` judges each claim of its report, mends what fails, and judges what it changed."""
    flow = _Verified(**options)
    flow.add_member(draft, "draft")
    flow.add_member(Builtin("@verify", verifying.verify, adviser=model, settings=(verifying.JUDGE,)))
    mending = f"{verifying.MEND}\n\n{instructions}".strip()
    flow.add_member(Builtin("@mend", partial(verifying.mend, mending), adviser=model, settings=(mending,)))
    flow.add_member(Builtin("@recheck", verifying.recheck, adviser=model, settings=(verifying.JUDGE,)))
    return flow
