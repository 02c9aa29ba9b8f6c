from collections.abc import Callable, Sequence
from typing import Any, Self, Unpack

from troupeflow.engine.dag import final_steps, gathered, run_dag, structural_fault
from troupeflow.engine.step import Result, Step
from troupeflow.engine.wrapper import run_child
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
        self.enlist(to_member(member), name)
        self._needs[name], self._tasks[name], self._checked = list(dict.fromkeys(needed)), task, False
        return self

    def wire(self, graph: Wiring) -> None:
        graph.node("execute", self._execute)
        graph.edge(START, "execute")
        graph.edge("execute", END)

    async def _execute(self, step: Step) -> None:
        done: dict[str, Result] = step.local(dict)
        outputs = self._outputs()

        async def run_one(name: str, given: Result, sees: Callable[[str], bool]) -> Result:
            task = self._tasks[name] and "\n\n".join(filter(None, (step.task, self._tasks[name])))
            return await run_child(step, name, given, task=task, sees=sees, final=outputs == [name])

        failures = await run_dag(step, self._needs, run_one, done, max_parallel=self.max_parallel, keep_going=False)
        if failures:
            raise next(iter(failures.values()))
        step.carry = gathered(outputs, done)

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
