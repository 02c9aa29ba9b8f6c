"""The graph of an agent or a function that is run on its own."""

from typing import Any

from troupeflow.engine.children import run_child
from troupeflow.engine.member import Member, Rules
from troupeflow.engine.step import Step
from troupeflow.graphs.builder import run_graph
from troupeflow.graphs.wiring import START, Wiring
from troupeflow.nodes.builtin import Builtin


class Solo(Builtin):
    """One node, so that the leaf has LangGraph's config, store and stream as any member does."""

    def __init__(self, leaf: Member) -> None:
        async def work(step: Step) -> None:
            step.carry = await run_child(step, leaf.name, final=True)

        async def perform(step: Step) -> Any:
            return await run_graph(step, self._wiring)

        super().__init__(leaf.name, perform, adviser=leaf)
        self.rules, self._wiring = Rules(), Wiring(self)
        self._wiring.node(leaf.name, work, runs=leaf.name, skippable=True)
        self._wiring.edge(START, leaf.name)
        self._wiring.checked()

    def wiring(self) -> Wiring:
        return self._wiring
