"""What a function or a tool may know of the step that runs it."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args

from troupeflow.engine.step import Step, storable
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.values import decode, fingerprint
from troupeflow.state.workspace import Workspace


class _Upstream(Mapping[str, Record]):
    """Notes what is read, so that the step runs again when that changes, and only then."""

    def __init__(self, step: Step) -> None:
        self._step, self._progress = step, step.progress
        self._entries = step.journal.ledger.entries

    def _own_note(self, path: str) -> str | None:
        parent, _, key = path.rpartition("/")
        return key if parent == self._step.path and key in self._progress.notes else None

    def __contains__(self, path: object) -> bool:
        if not isinstance(path, str):
            return False
        return self._own_note(path) is not None or (path in self._entries and self._step.is_upstream(path))

    def __getitem__(self, path: str) -> Record:
        if (key := self._own_note(path)) is not None:
            return {"value": self._progress.notes[key], "author": self._step.member.name}
        entry = self._entries[path]
        self._progress.seen[path] = fingerprint(entry["value"])
        self._progress.source_ids.update(dict.fromkeys(entry["source_ids"]))
        return entry

    def __iter__(self) -> Iterator[str]:
        yield from filter(self._step.is_upstream, list(self._entries))
        yield from (paths.join(self._step.path, key) for key in list(self._progress.notes))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class StepWorkspace(Workspace):
    """The entries upstream of one step."""

    def __init__(self, step: Step) -> None:
        super().__init__(_Upstream(step), decode(step.journal.ledger.creation["task"]))
        self._notes = step.progress.notes

    def write(self, key: str, value: Any) -> None:
        """Make the entry `step/key`. It is kept if the step succeeds."""
        self._notes[paths.checked_name(key)] = storable(value)


class Context:
    """Annotate a parameter of a function or a tool with this to receive one."""

    def __init__(self, step: Step) -> None:
        self.workspace = StepWorkspace(step)
        self.deps: Any = step.drive.deps
        self.run_id: str = step.journal.head.run_id
        self.step: str = step.path
        self.attempt: int = step.trace.attempt
        self.task: str | None = step.task
        """What a plan or a pipeline asked of this step."""
        self.feedback: str = step.advice
        """Why the last attempt failed its check, why a plan was rejected, or a Reflexion's lessons."""
        self.state: Mapping[str, Any] = step.drive.state
        """Under `compile(state=…)`, the keys that the state class adds."""

    def __repr__(self) -> str:
        return f"Context(run_id={self.run_id!r}, step={self.step!r}, attempt={self.attempt})"


def context_parameter(fn: Callable[..., Any]) -> str | None:
    try:
        parameters = inspect.signature(fn).parameters
    except ValueError:  # Some built-ins, such as `str`, have no signature.
        return None
    for name, parameter in parameters.items():
        annotation = parameter.annotation
        if annotation is Context or Context in get_args(annotation):
            return name
        # Postponed annotations cannot always be evaluated: the import may be local, or for type checkers only.
        if isinstance(annotation, str) and re.search(r"\bContext\b", annotation):
            return name
    return None
