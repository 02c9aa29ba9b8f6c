"""A step's conversation as data. It grows by a few messages a round, so only those are dumped and hashed."""

import hashlib
import operator
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from troupeflow.journal.packing import Record
from troupeflow.state.messages import dump_message
from troupeflow.state.values import fingerprinted_text


class Transcript:
    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._messages: list[BaseMessage] = []
        self._dumped: list[Record] = []
        self._hash = hashlib.sha256(b"[[")

    def of(self, messages: Sequence[BaseMessage], has_tools: bool) -> tuple[list[Record], str]:
        """The messages dumped, and `fingerprint([those, has_tools])`, by which stored runs name the call."""
        if len(messages) < len(self._messages) or not all(map(operator.is_, messages, self._messages)):
            self._clear()
        for message in messages[len(self._messages) :]:
            text = fingerprinted_text(data := dump_message(message))
            self._hash.update(f"{',' if self._messages else ''}{text}".encode())
            self._messages.append(message)
            self._dumped.append(data)
        whole = self._hash.copy()
        whole.update(b"],true]" if has_tools else b"],false]")
        return list(self._dumped), whole.hexdigest()[:20]
