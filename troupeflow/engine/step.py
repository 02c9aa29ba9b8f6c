"""A step while it runs: what it was given, and what it has gathered so far."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from troupeflow.engine.execution import ExecutionContext, Paused
from troupeflow.engine.member import Member
from troupeflow.engine.result import Result, storable
from troupeflow.engine.superstep import Superstep
from troupeflow.engine.user_code import Outcome
from troupeflow.engine.variables import Codec
from troupeflow.journal.ledger import StepState
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.errors import TroupeflowError, UsageError
from troupeflow.state.sources import Source
from troupeflow.state.values import encode

__all__ = ["TRANSFER", "Progress", "Result", "Step", "storable"]

T = TypeVar("T")

TRANSFER = "@transfer"
"""The note of an agent that has handed its request to another. Its value is then no answer."""
OF_THE_PROMPT = "prompt: "
"""Starts the name of a decision that shaped a step's prompt. It goes wherever the step's recorded calls go."""


@dataclass(slots=True, repr=False)
class Counted:
    """What the calls of an agent's earlier replies wrote. A round then costs only what it adds."""

    writes: list[Any] = field(default_factory=list)
    own: int = 0
    """How many of them are among the agent's own `updates`."""
    folded: tuple[int, Mapping[str, Any]] | None = None
    """How many of them the state last had, and that state."""


@dataclass(slots=True, repr=False)
class Progress:
    """What one attempt of a leaf has gathered; or what one node of a pattern has read from the state, and added."""

    carry: Result
    workspace: Mapping[str, Record] = field(default_factory=dict)
    """The entries that the pattern's earlier nodes made."""
    state: Mapping[str, Any] | None = None
    """The typed keys, as the node was given them."""
    looked_at: set[str] = field(default_factory=set)
    """The pattern's own steps that it has asked about."""
    earlier_writers: list[str] = field(default_factory=list)
    superstep: Superstep = field(default_factory=Superstep)
    runs: str | None = None
    """The member whose step this node stands for."""
    afresh: bool = False
    """LangGraph means the node to do its work anew, whatever is recorded."""
    visited: dict[str, int] = field(default_factory=dict)
    paused: dict[str, Paused] = field(default_factory=dict)
    failure: TroupeflowError | None = None
    dropped: list[str] = field(default_factory=list)
    writers: dict[str, list[str]] = field(default_factory=dict)
    """For each finished member, the paths of the entries that update the typed state, in order."""
    ranks: dict[str, int] = field(default_factory=dict)
    """The order of members that run side by side. Others count as they finish."""
    updates: list[list[Any]] = field(default_factory=list)
    places: dict[str, int] = field(default_factory=dict)
    """For each workflow that wrote as an agent's tool, how many of the agent's `updates` came before it."""
    counted: Counted = field(default_factory=Counted)
    seen: dict[str, str] = field(default_factory=dict)
    """What was read, each with its fingerprint: see `reads`."""
    notes: dict[str, Any] = field(default_factory=dict)
    source_ids: dict[str, None] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


class Step:
    """One run of one member. Each node of a pattern gets the pattern's step, as the graph's state then has it."""

    def __init__(
        self,
        execution: ExecutionContext,
        member: Member,
        given: Result,
        parent: "Step | None" = None,
        *,
        key: str = "",
        name: str = "",
        task: str | None = None,
        feedback: str = "",
        lessons: str = "",
        sees: Callable[[str], bool] | None = None,
        final: bool = True,
        grounded: bool = False,
        alone: bool = False,
        asks_about_plans: bool = False,
    ) -> None:
        self.execution, self.member, self.parent, self.name = execution, member, parent, name
        self.journal = execution.journal
        self.path: str = paths.join(parent.path, name) if parent else name
        self.origin: list[str] = [*parent.origin, key] if parent and member is not execution.root else []
        self.offered = self.given = given
        self.own_task = task
        is_the_list = alone and parent and parent.task == parent.offered.data  # As when a `Map` is a tool.
        self.task: str | None = task or (parent.task if parent and not is_the_list else None)
        self.only: Result | None = given if alone else parent.only if parent else None
        """The item of a list that the step is for. It stands in for the run's task, which may hold all the others."""
        self.shown: frozenset[str] = member.rules.sees & (parent.shown if parent else member.rules.sees)
        """Which of the task, the input, the conversation and the attachments a prompt may hold."""
        self.item = ""
        """In a node that runs for each item: the name for this item's step. `carry` is the item."""
        self.objection = feedback
        self.lessons: str = "\n\n".join(filter(None, (parent.lessons if parent else "", lessons)))
        """Like feedback, but every step inside is told too."""
        self.inside_leaf: bool = bool(parent and (parent.member.leaf or parent.inside_leaf))
        self.grounded: bool = grounded or bool(parent and parent.grounded)
        """It is part of a plan's step, and so fails if all its tool calls do."""
        asks_about_plans = parent.asks_about_plans if parent else asks_about_plans
        self.asks_about_plans: bool = asks_about_plans or "plan" in member.rules.approve
        may_change = member.rules.check or "after" in member.rules.approve
        self.final: bool = final and not may_change and (parent is None or parent.final)
        self.is_node: bool = bool(parent and parent.progress.runs == key and not parent.progress.visited)
        """A node of the graph stands for it, so LangGraph traces it, and can checkpoint its subgraph."""
        self.progress: Progress = Progress(given)
        self.key = ""
        self.input_seen: dict[str, str] = {}
        self.admitted = False
        self._sees = (lambda sibling: False) if alone else sees

    def __repr__(self) -> str:
        return f"Step({self.path!r})"

    @property
    def trace(self) -> StepState:
        """What the journal knows of this step."""
        return self.journal.ledger.trace(self.path)

    @property
    def advice(self) -> str:
        """The lessons and the feedback for this try, as one text."""
        return "\n\n".join(filter(None, (self.lessons, self.feedback)))

    @property
    def carry(self) -> Result:
        """What a pattern hands from node to node: at first its input, at the end its output."""
        return self.progress.carry

    @carry.setter
    def carry(self, result: Result) -> None:
        self.progress.carry = result

    @property
    def details(self) -> dict[str, Any]:
        """What the step's entry will say of how its value came about."""
        return self.progress.details

    @property
    def feedback(self) -> str:
        """Why the last result was turned down."""
        return "\n\n".join(filter(None, (self.objection, self.trace.feedback)))

    @property
    def codec(self) -> Codec:
        """Turns the pattern's variables into plain data, and back."""
        return Codec(self.execution, self.path, self.given, self.progress.workspace)

    def local(self, kind: type[T]) -> T:
        """A pattern's variables, made by `kind()` at first. They go from node to node in the graph's state."""
        superstep, name = self.progress.superstep, kind.__qualname__
        if self.execution.objects.setdefault((self.path, name), kind) is not kind:
            raise UsageError(f"step.local was given two classes called {name}", "Define each once, with its own name.")
        if name not in superstep.variables:
            stored = (superstep.stored or {}).get(name)
            superstep.variables[name] = kind() if stored is None else self.codec.load_object(kind, stored)
        local: T = superstep.variables[name]
        return local

    def shared(self, kind: type[T]) -> T:
        """An object, such as a semaphore, for the nodes that run side by side right now. It is never stored."""
        shared = self.progress.superstep.shared
        if kind not in shared:
            shared[kind] = kind()
        found: T = shared[kind]
        return found

    def finished(self, name: str) -> bool:
        """Whether the pattern's step `name` has a result by now."""
        self.progress.looked_at.add(name)
        return paths.join(self.path, name) in self._entries_with(name)

    def result(self, name: str) -> Result:
        """The result of the pattern's finished step `name`."""
        self.progress.looked_at.add(name)
        return self.codec.entry_result(paths.join(self.path, name), self._entries_with(name))

    def _entries_with(self, name: str) -> Mapping[str, Record]:
        return (
            self.journal.ledger.entries if name.partition("/")[0] in self.progress.visited else self.progress.workspace
        )

    @property
    def run_task(self) -> Any:
        """The run's task, encoded, as this step knows it."""
        return self.only.data if self.only else self.journal.ledger.task()

    @property
    def remembered(self) -> dict[str, Any]:
        """What this step was told to `remember` in a thread's earlier turns."""
        return dict(self.journal.ledger.creation.get("remembered", {}).get(self.path, {}))

    def remember(self, **values: Any) -> None:
        """Keep JSON values for the thread's next turn."""
        self.details["remembered"] = self.details.get("remembered", {}) | values

    def with_progress(self, progress: Progress) -> "Step":
        """A copy of the step, for a node that has its own view of the graph's state."""
        step = Step.__new__(Step)
        vars(step).update(vars(self), progress=progress)
        return step

    def lineage(self) -> Iterable["Step"]:
        """This step, and then each step around it, up to the root."""
        step: Step | None = self
        while step:
            yield step
            step = step.parent

    def is_upstream(self, path: str) -> bool:
        """Whether the entry `path` comes before this step, so that the step may read it."""
        for step in self.lineage():
            if step.parent and paths.is_within(path, step.parent.path) and path != step.parent.path:
                sibling = path[len(step.parent.path) :].lstrip("/").partition("/")[0]
                if sibling == step.name:
                    return False
                if step._sees:
                    return step._sees(sibling)
                earlier, visited = step.parent.progress.workspace, step.parent.progress.visited
                return path in earlier or visited.get(sibling, len(visited)) < visited[step.name]
        return False

    def record(self, kind: str, /, **fields: Any) -> None:
        """Add a record about this step to the journal."""
        self.journal.append(kind, self.path, **fields)

    def decided(self, about: str) -> Any:
        """What `decide` recorded, or `None`."""
        return self.trace.decisions.get(about)

    def decide(self, about: str, value: Any) -> None:
        """Record what a replay could not work out again, such as who came first."""
        self.record("decision", about=about, value=value)

    def add_sources(self, sources: Iterable[Source]) -> list[str]:
        """Count these among the step's sources, and give their ids."""
        by_id = {source.id: source for source in sources}
        for name, source in by_id.items():
            if name not in self.journal.ledger.sources:
                self.record("source", id=name, source=encode(dict(source)))
            self.progress.source_ids[name] = None
        return list(by_id)

    def result_of(self, value: Any) -> Result:
        """This step's own value. A list of sources, as a search gives, becomes its sources too."""
        if isinstance(value, list):
            self.add_sources(item for item in value if isinstance(item, Source))
        return Result.of(value)

    def abandon(self, call: Outcome) -> None:
        """A sync call inside was cancelled. If it runs on, a retry would run beside it."""
        self.execution.abandoned.update(step.path for step in self.lineage() if not call.done())
