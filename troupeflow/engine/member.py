"""What the step wrapper knows of whoever does a step."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

from troupeflow.state.outline import Outline
from troupeflow.state.workspace import Entry, Workspace

MODEL_RETRIES = 2
EVERYTHING = frozenset(("task", "input", "conversation", "attachments"))

Settings = Mapping[str, Any] | tuple[Any, ...]
Check = Callable[[Any], Any]


class ToolRules(Protocol):
    @property
    def compensate(self) -> Callable[[Entry], Any] | None: ...

    def validated(self, given: Any) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Rules:
    input: Callable[[Workspace], Any] | None = None
    check: Check | tuple[Check, ...] | None = None
    retries: int = 0
    timeout: float | None = None
    approve: frozenset[str] = frozenset()
    compensate: Callable[[Entry], Any] | None = None
    state: type | None = None
    reads: tuple[str, ...] = ()
    writes: str | None = None
    sees: frozenset[str] = EVERYTHING
    tools: Mapping[str, ToolRules] = field(default_factory=dict)

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.check if isinstance(self.check, tuple) else () if self.check is None else (self.check,)

    def within(self, timeout: float | None, check: Check | None) -> "Rules":
        """These rules, and also those that a pattern sets for all its steps."""
        checks = self.check if check is None else (*self.checks, check)
        return replace(self, check=checks, timeout=min(filter(None, (self.timeout, timeout)), default=None))

    @property
    def undoes(self) -> bool:
        return bool(self.compensate) or any(tool.compensate for tool in self.tools.values())


@runtime_checkable
class Member(Protocol):
    name: str
    description: str
    kind: str
    rules: Rules
    leaf: bool
    """A leaf does work of its own, and is what `Run.step` counts."""

    @property
    def members(self) -> Mapping[str, "Member"]: ...

    def child(self, key: str) -> "Member": ...

    async def perform(self, step: Any) -> Any:
        """One attempt at a `Step`. Gives a value, or the `Result` of a step inside."""

    def accept(self, value: Any) -> Any:
        """A value that a person put in place of this member's own, checked and typed."""

    def settings(self) -> Settings:
        """All that bears on the result, apart from the input and the members. `reruns` names a dict's keys."""

    def outline(self) -> Outline: ...


def member_at(root: Member, origin: Iterable[str]) -> Member | None:
    """`None` if the workflow has changed, and no longer has that member."""
    try:
        for key in origin:
            root = root.child(key)
    except KeyError:
        return None
    return root


def with_all_inside(member: Member) -> Iterator[Member]:
    yield member
    for inner in member.members.values():
        yield from with_all_inside(inner)
