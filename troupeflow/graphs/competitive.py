import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Unpack

from troupeflow.engine.children import call_off, run_child, sees_no_sibling
from troupeflow.engine.execution import Paused
from troupeflow.engine.step import Result, Step
from troupeflow.graphs.members import AdviserLike, MemberLike, to_adviser, to_members
from troupeflow.graphs.options import Options, whole_number
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.nodes import merging
from troupeflow.state.errors import StepError, StepTimeout, TroupeflowError, UsageError, WritesClash

MERGE = "@merge"


@dataclass
class _Losses:
    failures: dict[str, TroupeflowError] = field(default_factory=dict)


@dataclass
class _Race:
    running: dict[str, asyncio.Task[None]] = field(default_factory=dict)


class Competitive(Workflow):
    """Runs all members at the same time on one input, and merges the results of those that succeed.

    `merge` is `"best"`, `"vote"`, `"fusion"`, a `Vote` or a function of `{name: value}`. `lead` is the model or
    workflow that picks or fuses. With `first`, it merges once that many have succeeded, and cancels the rest.
    """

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
        self._rivals = [self.add_member(member) for member in to_members(members)]
        if not self._rivals:
            raise UsageError(f"'{self.name}' has no members", "Pass at least one.")
        self.first = None if first is None else whole_number("first", first, 1)
        if self.first and self.first > len(self._rivals):
            raise UsageError(f"first={first} is more than the {len(self._rivals)} members", "Lower it.")
        models = {key: model for key, member in self.members.items() if (model := getattr(member, "model", None))}
        self.add_member(merging.merge_step(merge, to_adviser(lead), models, self.prompts))

    def wire(self, graph: Wiring) -> None:
        graph.node(MERGE, self._merge, runs=MERGE, skippable=True)
        for key in self._rivals:
            graph.node(
                key, partial(self._race if self.first else self._compete, key), runs=key, skippable=not self.first
            )
            graph.edge(START, key)
            graph.edge(key, MERGE)
        graph.edge(MERGE, END)

    async def _compete(self, key: str, step: Step) -> None:
        try:
            await run_child(step, key, sees=sees_no_sibling)
        except TroupeflowError as error:
            if isinstance(error, WritesClash) and self.first != 1 and not self._winners(step):
                raise
            step.local(_Losses).failures[key] = error
            if isinstance(error, StepTimeout):
                await call_off(step, key)

    async def _race(self, key: str, step: Step) -> None:
        if key not in (self._winners(step) or self._rivals):
            return
        running = step.shared(_Race).running
        running[key] = asyncio.create_task(self._compete(key, step))
        try:
            await running[key]
        except Paused:
            # They may win without it.
            await step.progress.superstep.others_stopped(late_ones_too=len(running) < len(self._rivals))
        except asyncio.CancelledError:
            if (node := asyncio.current_task()) and node.cancelling():
                raise
        if step.finished(key) and not self._winners(step):
            step.decide(f"{key} came", True)
            if len(came := [each for each in self._rivals if step.decided(f"{each} came")]) == self.first:
                step.decide(f"first {self.first} of {self._rivals}", came)
                for task in running.values():
                    task.cancel()
        if key not in (self._winners(step) or self._rivals):
            await call_off(step, key)

    def _winners(self, step: Step) -> list[str] | None:
        winners: list[str] | None = step.decided(f"first {self.first} of {self._rivals}") if self.first else None
        return winners

    async def _merge(self, step: Step) -> None:
        results = {key: step.result(key) for key in self._winners(step) or self._rivals if step.finished(key)}
        lost = step.local(_Losses).failures
        failures = {key: lost[key] for key in self._rivals if key in lost and key not in results}
        if not results:
            raise self._nobody(list(failures.values()))
        if failures:
            step.details["failed"] = {key: error.cause for key, error in failures.items()}
        step.carry = await run_child(
            step, MERGE, Result.join({key: results[key] for key in self._rivals if key in results}), final=True
        )

    def side_by_side(self, first: str, second: str) -> bool:
        """Whether the results of these two members can both count, with neither coming first."""
        return self.first != 1 and MERGE not in (first, second)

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
