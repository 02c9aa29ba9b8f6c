"""Records as JSON lines in which a long text is written once.

One step's value is the next one's input and part of its prompt, and the run's task is in every prompt. A long field is
therefore stored under `~name` as pieces of its JSON text: a string is itself, a number is that earlier long field
(without its quotes), and `[number, start, end]` is a slice of one.
"""

import json
from typing import Any

from troupeflow.state.text import dumps

Record = dict[str, Any]
Piece = str | int | list[int]

_PACKED_FIELDS = ("source", "task", "conversation", "input", "value", "arguments", "message", "messages", "plan")
_LONG = 200
_RECENT_TEXTS = 24


class Packer:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._numbers: dict[str, int] = {}
        self._recent: dict[int, None] = {}
        self._lasting: list[int] = []

    def pack(self, record: Record) -> str:
        packed = dict(record)
        for name in _PACKED_FIELDS:
            if name in record and len(text := dumps(record[name])) > _LONG:
                del packed[name]
                quote, text = ['"'] if text[0] == '"' else [], _unquoted(text)  # One copy serves all that follows.
                packed["~" + name] = [*quote, *self._pieces(text), *quote]
                self._remember(text, record)
        return dumps(packed)

    def unpack(self, line: str) -> Record:
        record: Record = json.loads(line)
        for name in _PACKED_FIELDS:
            if pieces := record.pop("~" + name, None):
                text = "".join(map(self._text_of, pieces))
                record[name] = json.loads(text)
                self._remember(_unquoted(text), record)
        return record

    def _text_of(self, piece: Piece) -> str:
        if isinstance(piece, list):
            return self._texts[piece[0]][piece[1] : piece[2]]
        return piece if isinstance(piece, str) else self._texts[piece]

    def _pieces(self, inner: str) -> list[Piece]:
        if inner in self._numbers:
            return [self._numbers[inner]]
        pieces: list[Piece] = [inner]
        for number in sorted({*self._lasting, *self._recent}, key=lambda number: -len(self._texts[number])):
            known = self._texts[number]
            if (start := known.find(inner)) >= 0:
                return [[number, start, start + len(inner)]]
            pieces = [part for piece in pieces for part in _replace(piece, known, number)]
        return pieces

    def _remember(self, inner: str, record: Record) -> None:
        number = self._numbers.setdefault(inner, len(self._texts))
        if number == len(self._texts):
            self._texts.append(inner)
        if record["type"] == "created":
            self._lasting.append(number)
        self._recent.pop(number, None)
        self._recent[number] = None
        if len(self._recent) > _RECENT_TEXTS:
            del self._recent[next(iter(self._recent))]


def _unquoted(text: str) -> str:
    """Without its quotes, a string can be found inside a longer one."""
    return text[1:-1] if text[0] == '"' else text


def _replace(piece: Piece, known: str, number: int) -> list[Piece]:
    if not isinstance(piece, str) or known not in piece:
        return [piece]
    parts: list[Piece] = []
    for between in piece.split(known):
        parts += [between, number]
    return [part for part in parts[:-1] if part != ""]
