"""A value on its way between steps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from troupeflow.state.errors import StepError
from troupeflow.state.values import decode, encode, restore


@dataclass(frozen=True, slots=True)
class Result:
    """A value, with the entries and sources behind it."""

    data: Any
    reads: tuple[str, ...] = ()
    source_ids: tuple[str, ...] = ()
    joined: bool = False
    """It is `{name: value}` of several steps."""
    path: str | None = None
    """The entry whose value this is. A graph's state then refers to the entry, so an edit of that is followed."""
    parts: Mapping[str, "Result"] | None = None

    @property
    def value(self) -> Any:
        """A fresh copy, so no step can change what another sees."""
        return decode(self.data)

    @classmethod
    def of(cls, value: Any, *made_from: "Result") -> "Result":
        """A new value, which a pattern has made from these results."""
        return cls(storable(value), *_provenance(made_from))

    @classmethod
    def join(cls, parts: Mapping[str, "Result"]) -> "Result":
        """Several results as one `{name: value}`."""
        data = encode(dict.fromkeys(parts))
        if data.keys() == parts.keys():
            data = {name: part.data for name, part in parts.items()}
        else:  # A name that looks like one of the encoding's own tags.
            data = encode({name: restore(part.data) for name, part in parts.items()})
        return cls(data, *_provenance(list(parts.values())), joined=True, parts=dict(parts))

    def after(self, other: "Result") -> "Result":
        """The same value, marked as also made from `other`, so that a fork which edits that reaches its reader."""
        return Result(self.data, (*self.reads, *other.reads), self.source_ids, self.joined)


def _provenance(results: Iterable[Result]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    reads = {path: None for result in results for path in result.reads}
    sources = {name: None for result in results for name in result.source_ids}
    return tuple(reads), tuple(sources)


def storable(value: Any) -> Any:
    try:
        return encode(value)
    except ValueError as error:
        raise StepError(f"a value cannot be stored: {error}", "Give JSON data or a Pydantic model.") from None
