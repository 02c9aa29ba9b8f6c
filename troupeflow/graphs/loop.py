import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from troupeflow.engine import user_code
from troupeflow.engine.children import run_child
from troupeflow.engine.member import Settings
from troupeflow.engine.step import Result, Step
from troupeflow.graphs.members import MemberLike, to_member
from troupeflow.graphs.options import Options, whole_number
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.state import paths
from troupeflow.state.errors import StepError, UsageError
from troupeflow.state.values import argument_for


@dataclass
class _Rounds:
    done: int = 0


class Loop(Workflow):
    """Runs `body` on its own last output until `until(value)`. Out of rounds it fails, or keeps the last value."""

    kind = "loop"

    def __init__(
        self,
        body: MemberLike,
        *,
        until: Callable[[Any], Any],
        max_rounds: int,
        out_of_rounds: Literal["fail", "keep"] = "fail",
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        if not callable(until):
            raise UsageError(f"until={until!r} is not a function", "Give a function of the body's output.")
        if out_of_rounds not in ("fail", "keep"):
            raise UsageError(f"Loop(out_of_rounds={out_of_rounds!r}) is unknown", 'Give "fail" or "keep".')
        self.out_of_rounds = out_of_rounds
        self.until, self.max_rounds = until, whole_number("max_rounds", max_rounds, 1)
        self._body = self.add_member(to_member(body))

    def wire(self, graph: Wiring) -> None:
        graph.node(self._body, self._round, runs=self._body, skippable=True)
        graph.edge(START, self._body)
        graph.output(self._last)
        routes = {"again": self._body, "done": END}
        if self.out_of_rounds == "keep":
            graph.node("@keep", lambda step: step.details.update(stopped=f"out of rounds after {self.max_rounds}"))
            routes["out of rounds"] = "@keep"
        graph.branch(self._body, self._again_or_done, routes)

    async def _round(self, step: Step) -> None:
        rounds = self._catch_up(step)
        step.carry = await run_child(step, self._body, step.carry, turn=rounds.done + 1)
        rounds.done += 1

    def _catch_up(self, step: Step) -> _Rounds:
        """Count the rounds that `update_state` has stood in for."""
        rounds = step.local(_Rounds)
        while step.finished(name := paths.numbered(self._body, rounds.done + 1)):
            step.carry, rounds.done = step.result(name), rounds.done + 1
        return rounds

    async def _again_or_done(self, step: Step) -> str:
        rounds = self._catch_up(step)
        if said := await user_code.call(self.until, argument_for(self.until, step.carry.data)):
            if isinstance(said, str | tuple):  # From a judge, these hold a complaint.
                what = "a text" if isinstance(said, str) else "a tuple"
                warnings.warn(f"`until` of '{self.name}' gave {what}, which ends the loop. Give a bool.", stacklevel=1)
            return "done"
        if rounds.done < self.max_rounds:
            return "again"
        if self.out_of_rounds == "keep":
            return "out of rounds"
        cause = f"`until` was still false after {self.max_rounds} rounds of '{self._body}'"
        raise StepError(
            cause, "Raise `max_rounds`, loosen `until`, or pass out_of_rounds='keep'.", layer="orchestration"
        )

    def _last(self, step: Step) -> Result:
        return step.result(paths.numbered(self._body, self._catch_up(step).done))

    def settings(self) -> Settings:
        return {"`until`": self.until, "settings": (self.max_rounds, self.out_of_rounds)}
