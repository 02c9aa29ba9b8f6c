"""A value on its way between steps."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from troupeflow.state.errors import StepError
from troupeflow.state.values import decode, encode, fingerprint, items_in, restore, within_limits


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

    @classmethod
    def listing(cls, results: Sequence["Result"]) -> "Result":
        """Several results as one list."""
        return cls([result.data for result in results], *_provenance(results))

    def count(self) -> int | None:
        """How many items it has. `None` if it is no list, tuple or set."""
        return None if (items := items_in(self.data)) is None else len(items)

    def items(self, key: str) -> dict[str, "Result"]:
        """A list's items, each under the name of its step. That comes from the content, so a fork finds it."""
        seen: Counter[str] = Counter()
        named = {}
        for data in items_in(self.data) or ():
            seen[stem := f"{key}#{fingerprint(data)[:8]}"] += 1
            named[stem if seen[stem] == 1 else f"{stem}-{seen[stem]}"] = Result(data, self.reads, self.source_ids)
        return named

    def after(self, other: "Result") -> "Result":
        """The same value, marked as also made from `other`, so that a fork which edits that reaches its reader."""
        return Result(self.data, (*self.reads, *other.reads), self.source_ids, self.joined)


def _provenance(results: Iterable[Result]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    reads = {path: None for result in results for path in result.reads}
    sources = {name: None for result in results for name in result.source_ids}
    return tuple(reads), tuple(sources)


def storable(value: Any) -> Any:
    try:
        return within_limits(encode(value))
    except ValueError as error:
        raise StepError(f"a value cannot be stored: {error}", "Give JSON data or a Pydantic model.") from None
