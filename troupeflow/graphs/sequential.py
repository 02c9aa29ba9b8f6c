from collections.abc import Iterable
from itertools import pairwise
from typing import Self, Unpack

from troupeflow.engine.children import run_child
from troupeflow.engine.step import Step
from troupeflow.graphs.members import MemberLike, to_member, to_members
from troupeflow.graphs.options import Options
from troupeflow.graphs.wiring import END, START, Action, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.state.errors import UsageError


class Sequential(Workflow):
    """Members one after another. Each one's input is the previous one's output."""

    kind = "sequential"

    def __init__(self, members: Iterable[MemberLike] = (), **options: Unpack[Options]) -> None:
        super().__init__(**options)
        for member in to_members(members):
            self.add_member(member)

    def add(self, member: MemberLike) -> Self:
        """Add a member at the end, and return this workflow."""
        self.add_member(to_member(member))
        return self

    def wire(self, graph: Wiring) -> None:
        keys = list(self.members)
        for key in keys:
            graph.node(key, self._turn_of(key, final=key == keys[-1]), runs=key, skippable=True)
        for source, target in pairwise([START, *keys, END]):
            graph.edge(source, target)

    def _turn_of(self, key: str, final: bool) -> Action:
        async def turn(step: Step) -> None:
            step.carry = await run_child(step, key, step.carry, final=final)

        return turn

    def check_whole(self) -> None:
        if not self.members:
            raise UsageError(f"'{self.name}' has no members", "Pass some, or call .add(member).")
