import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Unpack

from troupeflow.engine.execution import Paused
from troupeflow.engine.step import Result, Step
from troupeflow.engine.undo import cancel_open
from troupeflow.engine.wrapper import run_child, sees_no_sibling
from troupeflow.graphs.members import AdviserLike, MemberLike, to_adviser, to_members
from troupeflow.graphs.options import Options, whole_number
from troupeflow.graphs.wiring import END, START, Action, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.nodes import merging
from troupeflow.state import paths
from troupeflow.state.errors import StepError, TroupeflowError, UsageError

MERGE = "@merge"


@dataclass
class _Race:
    running: dict[str, asyncio.Task[Result]] = field(default_factory=dict)
    results: dict[str, Result] = field(default_factory=dict)
    failures: dict[str, TroupeflowError] = field(default_factory=dict)
    held: Paused | None = None


class Competitive(Workflow):
    """All members at once on one input, then a merge of those that succeeded."""

    kind = "competitive"
    PROMPTS: ClassVar = merging.PROMPTS

    def __init__(
        self,
        members: Iterable[MemberLike],
        *,
        merge: merging.Merge = "best",
        lead: AdviserLike = None,
        first: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self._rivals = [self.enlist(member) for member in to_members(members)]
        if not self._rivals:
            raise UsageError(f"'{self.name}' has no members", "Pass at least one.")
        self.first = None if first is None else whole_number("first", first, 1)
        if self.first and self.first > len(self._rivals):
            raise UsageError(f"first={first} is more than the {len(self._rivals)} members", "Lower it.")
        adviser = to_adviser(lead)
        if adviser is None and not os.environ.get("TROUPEFLOW_MODEL"):
            adviser = next(filter(None, (getattr(member, "model", None) for member in self.members.values())), None)
        self.enlist(merging.merge_step(merge, adviser, lead is not None, self.prompts))

    def wire(self, graph: Wiring) -> None:
        graph.node(MERGE, self._merge, runs=MERGE)
        for key in self._rivals:
            graph.node(key, self._entry_of(key), runs=key)
            graph.edge(START, key)
            graph.edge(key, MERGE)
        graph.edge(MERGE, END)

    def _entry_of(self, key: str) -> Action:
        async def compete(step: Step) -> None:
            race = step.local(_Race)
            if key not in (self._winners(step) or self._rivals):
                return
            race.running[key] = asyncio.create_task(run_child(step, key, sees=sees_no_sibling))
            try:
                race.results[key] = await race.running[key]
            except Paused as held:
                if len(self._rivals) == 1:  # With no others to wait for, the next pass starts at this node.
                    raise
                race.held = held
            except TroupeflowError as error:
                race.failures[key] = error
            except asyncio.CancelledError:
                if (node := asyncio.current_task()) and node.cancelling():
                    raise
            if len(race.results) == self.first and not self._winners(step):
                self._call_off(step, race)

        return compete

    def _winners(self, step: Step) -> list[str] | None:
        winners: list[str] | None = step.decided(f"first {self.first} of {self._rivals}") if self.first else None
        return winners

    def _call_off(self, step: Step, race: _Race) -> None:
        step.decide(f"first {self.first} of {self._rivals}", list(race.results))
        for key, task in race.running.items():
            if task.cancel() is False and key not in race.results:  # It was held, or it failed.
                path = paths.join(step.path, key)
                cancel_open(step.drive, [path, *step.journal.ledger.below(path)])

    async def _merge(self, step: Step) -> None:
        race, winners = step.local(_Race), self._winners(step)
        if race.held and not (winners and all(key in race.results for key in winners)):
            raise race.held
        results = {key: race.results[key] for key in self._rivals if key in race.results and key in (winners or [key])}
        if not results:
            raise self._nobody([race.failures[key] for key in self._rivals if key in race.failures])
        if race.failures:
            step.details["failed"] = {key: race.failures[key].cause for key in self._rivals if key in race.failures}
        step.carry = await run_child(step, MERGE, Result.join(results), final=True)

    def _nobody(self, failures: list[TroupeflowError]) -> TroupeflowError:
        if len(failures) == 1 or all(error.fatal for error in failures):
            return failures[0]
        causes = "; ".join(f"'{error.step}': {error.cause}" for error in failures)
        error = StepError(
            f"every member of '{self.name}' failed. {causes}", failures[0].remedy, layer=failures[0].layer
        )
        error.__cause__ = failures[0]
        return error

    def settings(self) -> tuple[Any, ...]:
        return (self.first,)
