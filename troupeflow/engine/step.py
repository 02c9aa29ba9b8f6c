"""A step while it runs: what it was given, and what it has gathered so far."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import Member
from troupeflow.journal.ledger import StepState
from troupeflow.state import paths
from troupeflow.state.errors import StepError
from troupeflow.state.sources import Source
from troupeflow.state.values import decode, encode

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Result:
    """A value on its way between steps, with the entries and sources behind it."""

    data: Any
    reads: tuple[str, ...] = ()
    source_ids: tuple[str, ...] = ()
    joined: bool = False
    """It is `{name: value}` of several steps."""

    @property
    def value(self) -> Any:
        """A fresh copy, so no step can change what another sees."""
        return decode(self.data)

    @classmethod
    def of(cls, value: Any, *made_from: "Result") -> "Result":
        return cls(storable(value), *_provenance(made_from))

    @classmethod
    def join(cls, parts: Mapping[str, "Result"]) -> "Result":
        data = encode(dict.fromkeys(parts))
        if data.keys() == parts.keys():
            data = {name: part.data for name, part in parts.items()}
        else:  # A name that looks like one of the encoding's own tags.
            data = encode({name: part.value for name, part in parts.items()})
        return cls(data, *_provenance(list(parts.values())), joined=True)


def _provenance(results: Iterable[Result]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    reads = {path: None for result in results for path in result.reads}
    sources = {name: None for result in results for name in result.source_ids}
    return tuple(reads), tuple(sources)


def storable(value: Any) -> Any:
    try:
        return encode(value)
    except ValueError as error:
        raise StepError(f"a value cannot be stored: {error}", "Give JSON data or a Pydantic model.") from None


@dataclass(slots=True, repr=False)
class Progress:
    """What one attempt has gathered. It is never stored: replaying the journal makes it again."""

    carry: Result
    bookmark: str | None = None
    """The node at which a held pattern goes on."""
    local: Any = None
    visited: dict[str, int] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    """Path to fingerprint, of entries read through the workspace."""
    notes: dict[str, Any] = field(default_factory=dict)
    source_ids: dict[str, None] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


class Step:
    def __init__(
        self,
        drive: ExecutionContext,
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
    ) -> None:
        self.drive, self.member, self.parent, self.name = drive, member, parent, name
        self.journal = drive.journal
        self.path: str = paths.join(parent.path, name) if parent else name
        self.origin: list[str] = [*parent.origin, key] if parent else []
        self.offered = self.given = given
        self.own_task = task
        self.task: str | None = task or (parent.task if parent else None)
        self.objection = feedback
        self.lessons: str = "\n\n".join(filter(None, (parent.lessons if parent else "", lessons)))
        """Like feedback, but every step inside is told too."""
        self.inside_leaf: bool = bool(parent and (parent.member.leaf or parent.inside_leaf))
        self.grounded: bool = grounded or bool(parent and parent.grounded)
        """It is part of a plan's step, and so fails if all its tool calls do."""
        may_change = member.rules.check or "after" in member.rules.approve
        self.final: bool = final and not may_change and (parent is None or parent.final)
        self.progress = Progress(given)
        self.key = ""
        self.input_seen: dict[str, str] = {}
        self.admitted = self.abandoned = False
        self.deadline: float | None = None
        self.halt: Exception | None = None
        self._sees = sees

    def __repr__(self) -> str:
        return f"Step({self.path!r})"  # Tracers print a graph's state, and `deps` must stay out of it.

    @property
    def trace(self) -> StepState:
        return self.journal.ledger.trace(self.path)

    @property
    def advice(self) -> str:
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
        return self.progress.details

    @property
    def feedback(self) -> str:
        """Why the last result was turned down."""
        return "\n\n".join(filter(None, (self.objection, self.trace.feedback)))

    def local(self, kind: type[T]) -> T:
        """A pattern's own variables. A held node runs again, so change them only after its last `await`."""
        if self.progress.local is None:
            self.progress.local = kind()
        local: T = self.progress.local
        return local

    def lineage(self) -> Iterable["Step"]:
        step: Step | None = self
        while step:
            yield step
            step = step.parent

    def is_upstream(self, path: str) -> bool:
        for step in self.lineage():
            if step.parent and paths.is_within(path, step.parent.path) and path != step.parent.path:
                sibling = path[len(step.parent.path) :].lstrip("/").partition("/")[0]
                if sibling == step.name:
                    return False
                if step._sees:
                    return step._sees(sibling)
                visited = step.parent.progress.visited
                return visited.get(sibling, len(visited)) < visited[step.name]
        return False

    def record(self, kind: str, /, **fields: Any) -> None:
        self.journal.append(kind, self.path, **fields)

    def decided(self, about: str) -> Any:
        """What `decide` recorded, or `None`."""
        return self.trace.decisions.get(about)

    def decide(self, about: str, value: Any) -> None:
        """Record what a replay could not work out again, such as who came first."""
        self.record("decision", about=about, value=value)

    def add_sources(self, sources: Iterable[Source]) -> list[str]:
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

    def abandon(self) -> None:
        """A sync call inside runs on, so a retry would run beside it."""
        for step in self.lineage():
            step.abandoned = True
