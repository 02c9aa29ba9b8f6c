"""A passage that a search returned, which a report can cite."""

import hashlib

from pydantic import BaseModel


class Source(BaseModel, frozen=True):
    """`location` is a file's path inside the searched folder, or a URL."""

    location: str
    text: str = ""
    title: str = ""
    page: int | None = None

    @property
    def id(self) -> str:
        """What a model cites, as in `[S1a2b3c4d5e6f]`. It comes from the content, so parallel steps and resumes agree.

        Stored runs may cite it by its first six digits alone.
        """
        content = f"{self.location}\n{self.page}\n{self.text}".encode(errors="replace")
        return "S" + hashlib.sha256(content).hexdigest()[:12]

    def __str__(self) -> str:
        page = "" if self.page is None else f", page {self.page}"
        title = f"{self.title} " if self.title else ""
        return f"[{self.id}] {title}({self.location}{page})\n{self.text}"
