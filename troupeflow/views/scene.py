"""What a picture holds, whatever its format: cards, the groups around them and the links between them."""

from dataclasses import dataclass, field
from typing import Literal

from troupeflow.state.usage import Usage
from troupeflow.views.history import StepStatus
from troupeflow.views.language import say
from troupeflow.views.wording import MARKS, dotted, duration, status_words, token_words


@dataclass
class Card:
    """A step, or with `shape="group"` a nested workflow. Ids are ASCII, and `status` is `None` outside a run."""

    id: str
    title: str
    shape: Literal["step", "group", "start", "end", "junction"] = "step"
    parent: str | None = None
    kind: str = ""
    path: str | None = None
    detail: str = ""
    status: StepStatus | None = None
    seconds: float | None = None
    usage: Usage | None = None
    retries: int = 0
    error: str = ""
    note: str = ""
    replaced: bool = False
    until: int | None = None
    """For a replaced step, whose path another may have taken: the number of the last event about it."""

    @property
    def figures(self) -> str:
        """Such as `1.2 s · 340 tokens`, after the status where the mark alone would not tell it."""
        if self.status is None:
            return ""
        if self.status in ("inherited", "edited") and self.seconds is None:
            return status_words(self.status)
        spent = "" if self.seconds is None or self.status == "running" else duration(self.seconds)
        tries = say("try {}", self.retries + 1) if self.retries else ""
        return dotted("" if self.status == "done" else status_words(self.status), spent, token_words(self.usage), tries)

    @property
    def lines(self) -> list[str]:
        """All that it says, for formats that have only text."""
        title = f"{MARKS[self.status]} {self.title}" if self.status else self.title
        kind = self.kind if self.shape == "group" else ""
        return list(filter(None, (title, kind, self.detail, self.error, self.figures, self.note)))


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    label: str = ""
    style: Literal["plain", "conditional", "repair"] = "plain"


@dataclass
class Scene:
    title: str
    cards: dict[str, Card] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)

    def bypass(self, name: str) -> None:
        """Take a card out, and link what led to it with what it led to."""
        sources = [link.source for link in self.links if link.target == name]
        targets = [link.target for link in self.links if link.source == name]
        self.links = [link for link in self.links if name not in (link.source, link.target)]
        self.links += [Link(source, target) for source in sources for target in targets]
        del self.cards[name]

    def inside(self, group: str | None) -> list[Card]:
        return [card for card in self.cards.values() if card.parent == group]
