import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self, Unpack

from troupeflow.engine.children import run_child
from troupeflow.engine.step import Step
from troupeflow.graphs.agent import Agent
from troupeflow.graphs.members import AdviserLike, MemberLike, to_adviser, to_member, to_members
from troupeflow.graphs.options import Options
from troupeflow.graphs.plan_exec import PlanExec
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.names import ModelSpec
from troupeflow.nodes import routing
from troupeflow.nodes.agent.toolbox import to_tools
from troupeflow.nodes.routing import ROUTE
from troupeflow.state import paths
from troupeflow.state.errors import UsageError

DIRECT = "Answer at once, in the language of the task. You have no tools: claim no search, and cite no source."
REACT = """\
Answer in the language of the task. If a tool may hold the answer, call it before you rely on memory, and if it finds
nothing, try other words or say so. After each claim from a source, put its mark, as shown, in square brackets."""


class Router(Workflow):
    """Runs one of `routes`, picked by `choose`: a function of the input, or a model that reads their descriptions."""

    kind = "router"
    PROMPTS: ClassVar = routing.PROMPTS

    def __init__(
        self, routes: Mapping[str, MemberLike], *, choose: AdviserLike = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(**options)
        if not isinstance(routes, Mapping) or not routes:
            raise UsageError(f"routes={routes!r} names no route", "Write Router({'name': workflow, …}).")
        self._routes = [self.add_member(to_member(route), paths.checked_name(name)) for name, route in routes.items()]
        self.add_member(routing.route_step(to_adviser(choose), dict(self.members), self.prompts["route"]))

    @classmethod
    def by_cost(
        cls,
        *,
        tools: Sequence[Any] = (),
        agents: Sequence[MemberLike] = (),
        model: ModelSpec = None,
        cheap_model: ModelSpec = None,
        instructions: str = "",
        thresholds: tuple[float, float] = (0.3, 0.7),
        **options: Unpack[Options],
    ) -> Self:
        """Scores a task from 0 to 1, and takes the route `direct`, `react` or `plan` as it passes each threshold.

        With tools or agents, only a task that plainly needs none of them is answered directly.
        """
        match thresholds:
            case [int() | float() as low, int() | float() as high] if 0 <= low <= high <= 1:
                pass
            case _:
                raise UsageError(f"thresholds={thresholds!r} cannot work", "Give two rising numbers from 0 to 1.")
        experts = to_members(agents, "agents")
        within_reach = [*to_tools(tools).values(), *experts]
        routes = [
            Agent("direct", f"{instructions}\n\n{DIRECT}".strip(), model=model, description="Answers at once."),
            Agent(
                "react",
                f"{REACT}\n\n{instructions}".strip(),
                model=model,
                tools=within_reach,
                description="Answers with tools.",
            ),
            PlanExec(
                tools=tools,
                agents=experts,
                model=model,
                instructions=instructions,
                name="plan",
                description="Plans, then works.",
            ),
        ]
        if "route" in (options.get("prompts") or ()):
            warnings.warn('Router.by_cost never uses the prompt "route". It has the prompt "score".', stacklevel=2)
        router = cls({route.name: route for route in routes}, **options)
        scorer = model if cheap_model is None else cheap_model
        router.members[ROUTE] = routing.cost_step(scorer, (low, high), bool(within_reach), router.prompts["score"])
        return router

    def wire(self, graph: Wiring) -> None:
        graph.node(ROUTE, _choose, runs=ROUTE)
        graph.edge(START, ROUTE)
        graph.branch(ROUTE, lambda step: str(step.carry.value.route), {name: name for name in self._routes})
        for name in self._routes:
            graph.node(name, partial(_follow, name), runs=name)
            graph.edge(name, END)


async def _choose(step: Step) -> None:
    step.carry = await run_child(step, ROUTE)


async def _follow(route: str, step: Step) -> None:
    step.carry = await run_child(step, route, step.given.after(step.carry), final=True)
