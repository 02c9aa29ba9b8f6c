"""A list of objects, such as messages, that is read again and again as it grows. Each item is encoded once."""

from typing import Any, NamedTuple

from troupeflow.state.values.comparing import fingerprint_of_list, fingerprinted_text, has_tuple
from troupeflow.state.values.encoding import encode
from troupeflow.state.values.set_order import has_inner_set


class _Encoded(NamedTuple):
    value: Any
    data: Any
    text: str
    """What its fingerprint is made from. It is empty if the order of a set would count."""
    has_tuple: bool


class GrowingList:
    """Items are known by identity, so nothing may change them in place."""

    def __init__(self) -> None:
        self._known: dict[int, _Encoded] = {}

    def encode(self, items: list[Any]) -> list[Any]:
        return [it.data for it in self._encoded(items)]

    def fingerprint(self, items: list[Any]) -> str | None:
        """What `fingerprint_in_any_order` gives, or `None` if an item holds a set."""
        texts = [it.text for it in self._encoded(items)]
        return fingerprint_of_list(texts) if all(texts) else None

    def has_tuple(self) -> bool:
        """As it was last read."""
        return any(it.has_tuple for it in self._known.values())

    def _encoded(self, items: list[Any]) -> list[_Encoded]:
        encoded = [self._known.get(id(item)) or _encode(item) for item in items]
        self._known = {id(it.value): it for it in encoded}
        return encoded


def _encode(value: Any) -> _Encoded:
    data = encode(value)
    return _Encoded(value, data, "" if has_inner_set(data) else fingerprinted_text(data, typed=True), has_tuple(data))
