from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack

from troupeflow import extend
from troupeflow.extend import END, START, MemberLike, Options, Result, Step, StepError, UsageError

ANSWERED = "@answered"


@dataclass
class _Turns:
    agents: list[str] = field(default_factory=list)
    handed_over: list[Result] = field(default_factory=list)


class Handoff(extend.Workflow):
    """Agents that pass a request among themselves, each with a `transfer_to_<name>` tool for each other one.

    It begins with `start`, or else the first. A thread's next turn begins with the agent that answered last.
    """

    kind = "handoff"

    def __init__(
        self,
        agents: Iterable[MemberLike],
        *,
        start: "str | extend.Workflow | None" = None,
        max_handoffs: int = 10,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        team = extend.to_members(agents, "agents")
        for agent in team:
            if self.add_member(extend.with_transfers(agent, [it for it in team if it is not agent])) != agent.name:
                raise UsageError(f"two agents of '{self.name}' are called '{agent.name}'", "Give each its own name.")
        self.first = getattr(start, "name", start) or next(iter(self.members), None)
        if self.first not in self.members:
            raise UsageError(f"'{self.name}' has no agent {self.first!r} to start with", "Name one of its agents.")
        self.max_handoffs = extend.whole_number("max_handoffs", max_handoffs, 0)

    def wire(self, graph: extend.Wiring) -> None:
        graph.node("@begin", lambda step: None)
        graph.edge(START, "@begin")
        graph.branch("@begin", self._who_begins, {name: name for name in self.members})
        for name in self.members:
            graph.node(name, partial(self._turn, name), runs=name)
            others = {other: other for other in self.members if other != name}
            graph.branch(name, self._who_is_next, {ANSWERED: END, **others})

    def _who_begins(self, step: Step) -> str:
        last = step.remembered.get("agent")
        return str(last if last in self.members else self.first)

    async def _turn(self, name: str, step: Step) -> None:
        turns = step.local(_Turns)
        told = "\n\n".join(filter(None, [step.task, *(note.value for note in turns.handed_over)]))
        given = step.given.after(step.carry) if turns.agents else step.given
        step.carry = await extend.run_child(step, name, given, turn=turns.agents.count(name) + 1, task=told, final=True)
        turns.agents.append(name)
        turns.handed_over.append(step.carry)
        step.remember(agent=name)
        step.details["agents"] = list(turns.agents)

    def _who_is_next(self, step: Step) -> str:
        agents = step.local(_Turns).agents
        if (target := extend.transfer_in(step, step.carry)) and len(agents) > self.max_handoffs:
            cause = f"no agent answered after {self.max_handoffs} hand-offs ({' → '.join([*agents, target])})"
            raise StepError(cause, "Say in their descriptions who does what, or raise `max_handoffs`.")
        return target or ANSWERED

    def settings(self) -> dict[str, Any]:
        return {"settings": (self.first, self.max_handoffs)}
