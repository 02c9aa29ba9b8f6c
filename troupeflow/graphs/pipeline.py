from collections.abc import Sequence
from functools import partial
from typing import Any, Self, Unpack

from troupeflow.engine.children import run_child
from troupeflow.engine.dag import Sees, final_steps, gathered, run_dag, structural_fault, upstream_in
from troupeflow.engine.step import Result, Step
from troupeflow.engine.superstep import Places
from troupeflow.graphs.members import MemberLike, to_member
from troupeflow.graphs.options import Options, whole_number
from troupeflow.graphs.wiring import END, START, Wiring
from troupeflow.graphs.workflow import Workflow
from troupeflow.state import paths
from troupeflow.state.errors import PlanError, UsageError
from troupeflow.state.outline import Outline, OutlineEdge, OutlineNode


class Pipeline(Workflow):
    """A DAG that you write. Each step starts as soon as those that it needs are done."""

    kind = "pipeline"

    def __init__(
        self, *, max_parallel: int | None = None, output: str | None = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(**options)
        self.max_parallel = None if max_parallel is None else whole_number("max_parallel", max_parallel, 1)
        self.output = output
        self._needs: dict[str, list[str]] = {}
        self._tasks: dict[str, str | None] = {}
        self._checked = False

    def add(self, name: str, member: MemberLike, *, needs: str | Sequence[str] = (), task: str | None = None) -> Self:
        """`task` tells an agent what this step is for."""
        if paths.checked_name(name) in self.members:
            raise UsageError(f"'{self.name}' has a step '{name}' already", "Give each step a name of its own.")
        needed = [paths.checked_name(each) for each in ([needs] if isinstance(needs, str) else needs)]
        self.add_member(to_member(member), name)
        self._needs[name], self._tasks[name], self._checked = list(dict.fromkeys(needed)), task, False
        return self

    def wire(self, graph: Wiring) -> None:
        upstream = upstream_in(self._needs)
        for name, needs in self._needs.items():
            graph.node(name, partial(self._one_step, name, partial(upstream, name)), runs=name, skippable=True)
            for needed in needs or [START]:
                graph.edge(needed, name)
        graph.without_barrier(self._all_steps)
        graph.output(lambda step: gathered(step, self._outputs()))

    async def _one_step(self, name: str, sees: Sees, step: Step) -> None:
        async with step.shared(Places).up_to(self.max_parallel):
            given = gathered(step, self._needs[name]) if self._needs[name] else step.given
            await self._run(step, self._outputs(), name, given, sees)

    async def _all_steps(self, step: Step) -> None:
        run_one = partial(self._run, step, self._outputs())
        if failures := await run_dag(step, self._needs, run_one, max_parallel=self.max_parallel, keep_going=False):
            raise next(iter(failures.values()))

    async def _run(self, step: Step, outputs: list[str], name: str, given: Result, sees: Sees) -> Result:
        task = self._tasks[name] and "\n\n".join(filter(None, (step.task, self._tasks[name])))
        return await run_child(step, name, given, task=task, sees=sees, final=outputs == [name])

    def side_by_side(self, first: str, second: str) -> bool:
        """Whether the results of these two members can both count, with neither coming first."""
        upstream = upstream_in(self._needs)
        return not (upstream(first, second) or upstream(second, first))

    def _outputs(self) -> list[str]:
        return [self.output] if self.output else final_steps(self._needs)

    def check_whole(self) -> None:
        if not self.members:
            raise UsageError(f"'{self.name}' has no steps", "Call .add(name, member).")
        if self.output is not None and self.output not in self.members:
            raise UsageError(f"output={self.output!r} is not a step", f"The steps are: {', '.join(self.members)}.")
        if not self._checked and (fault := structural_fault(self._needs)):
            raise PlanError(f"in '{self.name}', {fault}", "Correct its `needs`.")
        self._checked = True

    def settings(self) -> tuple[Any, ...]:
        return (dict(self._needs), dict(self._tasks), self.output)

    def outline(self) -> Outline:
        nodes = [OutlineNode(id=name, step=name, member=member.outline()) for name, member in self.members.items()]
        pairs = [(needed, name) for name, needs in self._needs.items() for needed in needs or [START]]
        pairs += [(name, END) for name in self._outputs()]
        known = {START, END, *self.members}  # It may be drawn while it is still being written.
        edges = [OutlineEdge(source=source, target=target) for source, target in pairs if {source, target} <= known]
        return Outline(name=self.name, kind=self.kind, description=self.description, nodes=nodes, edges=edges)
