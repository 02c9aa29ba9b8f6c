"""What a function or a tool may know of the step that runs it."""

import contextlib
import copy
import inspect
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import is_dataclass
from typing import Any, Generic, get_args, get_origin

from pydantic import BaseModel, PrivateAttr
from typing_extensions import TypeVar

from troupeflow.engine import reads, received, updates
from troupeflow.engine.step import TRANSFER, Step, storable
from troupeflow.engine.tasks import note_write
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.graph_state import WorkflowState
from troupeflow.state.typed_state import OWN_KEY_REMEDY
from troupeflow.state.values import decode
from troupeflow.state.workspace import Entry, Workspace

Deps = TypeVar("Deps", default=Any, covariant=True)

_WATCHED_FIELDS = frozenset(Entry.model_fields) - {"path", "value"}


class _Upstream(Mapping[str, Record]):
    def __init__(self, step: Step) -> None:
        self._step, self._notes = step, step.progress.notes
        self._entries = step.journal.ledger.entries

    def _own_note(self, path: str) -> str | None:
        parent, _, key = path.rpartition("/")
        return key if parent == self._step.path and key in self._notes else None

    def __contains__(self, path: object) -> bool:
        if not isinstance(path, str) or self._own_note(path) is not None:
            return isinstance(path, str)
        reads.note(self._step, f"#has/{path}")
        return path in self._entries and self._step.is_upstream(path)

    def __getitem__(self, path: str) -> Record:
        if (key := self._own_note(path)) is not None:
            return {"value": self._notes[key], "author": self._step.member.name}
        entry = self._entries[path]
        reads.note(self._step, path)
        self._step.progress.source_ids.update(dict.fromkeys(entry["source_ids"]))
        return entry

    def __iter__(self) -> Iterator[str]:
        reads.note(self._step, "#paths/")
        yield from filter(self._step.is_upstream, list(self._entries))
        yield from (paths.join(self._step.path, key) for key in list(self._notes))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _WatchedEntry(Entry, frozen=True):
    """Most readers use only the value, and should not run again because the prompt behind it has changed."""

    _read_by: list[Step] = PrivateAttr(default_factory=list)

    def __getattribute__(self, name: str) -> Any:
        if name in _WATCHED_FIELDS:
            for step in self._read_by:
                reads.note(step, f"#{name}/{self.path}")
        return super().__getattribute__(name)


class StepWorkspace(Workspace):
    """The entries upstream of one step."""

    def __init__(self, step: Step) -> None:
        super().__init__(_Upstream(step), decode(step.run_task))
        received.note(step, step.run_task)
        self._step = step

    def __getitem__(self, path: str) -> Entry:
        entry = _WatchedEntry.model_construct(**vars(super().__getitem__(path)))
        entry._read_by.append(self._step)
        return entry

    def write(self, key: str, value: Any) -> None:
        """Make the entry `step/key`. It is kept if the step succeeds."""
        self._step.progress.notes[paths.checked_name(key)] = storable(value)
        note_write()

    def hand_over(self, agent: str) -> None:
        self._step.progress.notes[TRANSFER] = agent


class StateView(Mapping[str, Any]):
    """The typed state as one step sees it: with its own updates so far, and none from steps beside it."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._copies: dict[str, tuple[Sized, int]] = {}
        self.read_again: set[str] = set()
        """The keys that were read again after their copy had grown, as if that had changed the state."""

    def __getitem__(self, key: str) -> Any:
        if key in WorkflowState.__annotations__:  # `get` would give its default, with no word.
            warnings.warn(
                f"context.state never has {key!r}, which the workflow keeps for itself. {OWN_KEY_REMEDY}", stacklevel=2
            )
        reads.note(self._step, f"#state/{key}")
        value = updates.state_so_far(self._step)[key]
        if isinstance(value, list | dict | set | tuple | deque | BaseModel) or is_dataclass(value):
            with contextlib.suppress(TypeError):  # It may hold a lock or a connection.
                value = copy.deepcopy(value)
                if key in self.grown():
                    self.read_again.add(key)
                elif isinstance(value, list | dict | set | deque):
                    self._copies[key] = value, len(value)  # One for a key, since a loop may read it very often.
        return value

    def grown(self) -> dict[str, Sized]:
        """The copies that were given out and then added to."""
        return {key: value for key, (value, size) in self._copies.copy().items() if len(value) > size}

    def __iter__(self) -> Iterator[str]:
        for key in self._step.execution.schema.hints:
            reads.note(self._step, f"#state/{key}")
        return iter(updates.state_so_far(self._step))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class Context(Generic[Deps]):
    """Annotate a parameter of a function or a tool with this to receive one. `Context[MyDeps]` types `deps`."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self.workspace = StepWorkspace(step)
        """The entries of the steps before this one. `write(key, value)` adds one, and `task` is the run's task."""
        self.deps: Deps = step.execution.deps
        """What the caller passed as `deps=`. It is never stored, or put in a prompt."""
        self.run_id: str = step.journal.head.run_id
        """The run's id. With `step`, it makes a key for a side effect that must not happen twice."""
        self.step: str = step.path
        """The step's path."""
        self.attempt: int = step.trace.attempt
        """Which try at the step this is."""
        self.task: str | None = step.task
        """What a plan or a pipeline asked of this step."""
        self.feedback: str = step.advice
        """Why the last attempt failed its check, why a plan was rejected, or a Reflexion's lessons."""
        self.state: Mapping[str, Any] = StateView(step)
        """The keys that the `state=` class adds."""

    @property
    def attachments(self) -> list[dict[str, Any]]:
        """The images and files that came with the run's task, as content blocks."""
        return list(copy.deepcopy(self._step.journal.ledger.creation["attachments"]))

    def update(self, **values: Any) -> None:
        """Put values into the state's keys, through their reducers. This takes effect if the step succeeds."""
        for key, value in values.items():
            updates.add_update(self._step, self._step.execution.schema.known(key, "context.update names"), value)
            note_write()

    def __repr__(self) -> str:
        return f"Context(run_id={self.run_id!r}, step={self.step!r}, attempt={self.attempt})"


def context_parameter(fn: Callable[..., Any]) -> str | None:
    try:
        parameters = inspect.signature(fn).parameters
    except ValueError:  # Some built-ins, such as `str`, have no signature.
        return None
    for name, parameter in parameters.items():
        annotation = parameter.annotation
        if any(Context in (each, get_origin(each)) for each in (annotation, *get_args(annotation))):
            return name
        # Postponed annotations cannot always be evaluated: the import may be local, or for type checkers only.
        if isinstance(annotation, str) and re.search(r"\bContext\b", annotation):
            return name
    return None
