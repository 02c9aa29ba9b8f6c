"""A passage that a search returned, which a report can cite."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel


class Source(BaseModel, frozen=True):
    """A passage that a search found. `location` is a file's path inside the searched folder, or a URL."""

    location: str
    text: str = ""
    title: str = ""
    page: int | None = None
    _digits: int = 12

    @classmethod
    def _stored(cls, name: str, fields: Mapping[str, Any]) -> Self:
        """With the id that its run knew it by, which in older runs has six digits."""
        source = cls(**fields)
        source._digits = len(name) - 1  # type: ignore[misc]
        return source

    @property
    def id(self) -> str:
        """What a model cites, as in `[S1a2b3c4d5e6f]`. It is made from the content, so parallel steps agree on it."""
        content = f"{self.location}\n{self.page}\n{self.text}".encode(errors="replace")
        return "S" + hashlib.sha256(content).hexdigest()[: self._digits]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((self.location, self.text, self.title, self.page))

    def __str__(self) -> str:
        page = "" if self.page is None else f", page {self.page}"
        title = f"{self.title} " if self.title else ""
        return f"[{self.id}] {title}({self.location}{page})\n{self.text}"


def with_short_ids(text: str) -> str:
    """`text` as older runs have it."""
    return re.sub(r"(?<=\[S[0-9a-f]{6})[0-9a-f]{6}(?=\])", "", text)
