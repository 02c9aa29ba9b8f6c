"""The typed view of what a run's steps have made."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, SerializeAsAny

from troupeflow.state.display import Displayed
from troupeflow.state.messages import load_message
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten
from troupeflow.state.usage import Usage
from troupeflow.state.values import as_text, decode, fingerprint


class Entry(Displayed, BaseModel, frozen=True):
    """A step's result, and what it was made from."""

    path: str
    """The step's full name, such as `review/editor`."""
    value: Any
    """The step's result."""
    input: Any = None
    """What the step was given."""
    author: str = ""
    """The name of the member that did the step."""
    reads: list[str] = []
    """The paths of the entries that it was made from."""
    version: int = 1
    usage: Usage = Usage()
    """The model calls, tokens and cost of the step."""
    messages: list[SerializeAsAny[BaseMessage]] = []
    """An agent's prompt, tool calls and replies."""
    sources: list[Source] = []
    """The passages that the value rests on."""
    fingerprint: str | None = None
    """Of the step's definition: its prompts, model, tools, options and code."""
    details: dict[str, Any] = {}
    """How the value came about: a merge's ballots or reason, or why an agent stopped early."""
    updates: list[tuple[str, Any]] = []
    """What the step put into the typed state, as `(key, value)`, in order."""

    def __repr__(self) -> str:
        return f"Entry({self.path!r}, value={shorten(as_text(self.value), 60)!r}, author={self.author!r})"

    __str__ = __repr__


class Workspace(Displayed, Mapping[str, Entry]):
    """Path to `Entry`, in the order in which steps finished. Wraps the `workspace` of a compiled graph's state too."""

    def __init__(self, entries: Mapping[str, Mapping[str, Any]], task: Any = None) -> None:
        self._entries = entries
        self.task = task

    def __getitem__(self, path: str) -> Entry:
        if path not in self:
            raise KeyError(f"no entry {path!r} here (entries: {shorten(', '.join(self), 300) or 'none'})")
        data = self._entries[path]
        return Entry(
            path=path,
            value=decode(data["value"]),
            input=decode(data.get("input")),
            author=data.get("author", ""),
            reads=data.get("reads", []),
            version=data.get("version", 1),
            usage=data.get("usage", {}),
            messages=[load_message(message) for message in data.get("messages", ())],
            sources=_sources(data),
            fingerprint=fingerprint(data["definition"]) if data.get("definition") else None,
            details=decode(data.get("details", {})),
            updates=[(key, decode(value)) for key, value, *_ in written_by(data)],
        )

    def __contains__(self, path: object) -> bool:
        return path in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Workspace({shorten(', '.join(self), 200)})"


def written_by(entry: Mapping[str, Any]) -> list[list[Any]]:
    """A stored entry's updates of the typed state."""
    if not (key := entry.get("writes")):
        return list(entry.get("updates", ()))
    value = _as_replies(entry["value"]) if entry.get("replies_in") == key else entry["value"]
    return [*entry.get("updates", ()), [key, value]]


def _as_replies(value: Any) -> Any:
    """`add_messages` takes bare text for a person's."""
    if isinstance(value, list):
        return [{"role": "assistant", "content": it} if isinstance(it, str) else it for it in value]
    return _as_replies([value]) if isinstance(value, str) else value


def _sources(data: Mapping[str, Any]) -> list[Source]:
    """A compiled graph's state has no ids."""
    sources = data.get("sources", [])
    return list(map(Source._stored, data["source_ids"], sources) if "source_ids" in data else sources)
