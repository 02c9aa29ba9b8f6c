"""What the two sides of a role play have said, as each of them sees it, and the result that it comes to."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from troupeflow.engine.step import Result
from troupeflow.state.values import Prose, fingerprint

Side = Literal["user", "assistant"]
Reason = Literal["done", "max_turns", "repetition", "role_flip", "no_start", "terminator"]
Ending = tuple[Reason, str]


class Line(BaseModel, frozen=True):
    """One message of a play. The "user" side instructs, and the "assistant" side solves."""

    side: Side
    role: str
    content: str


class RolePlayResult(Prose, frozen=True):
    """`solution` is the solver's last message. `why` is the `reason` for stopping, in words."""

    task: str
    solution: str
    reason: Reason
    why: str
    transcript: list[Line]

    @property
    def done(self) -> bool:
        return self.reason == "done"

    @property
    def turns(self) -> int:
        return sum(line.side == "assistant" for line in self.transcript)

    @property
    def gist(self) -> str:
        return self.solution

    def __str__(self) -> str:
        ending = [] if self.done else [f"(Stopped unfinished: {self.why}.)"]
        return "\n\n".join([*(f"[{line.role}]\n{line.content}" for line in self.transcript), *ending])

    def __repr_args__(self) -> list[tuple[str, object]]:
        return [("reason", self.reason), ("turns", self.turns), ("solution", self.solution)]


@dataclass
class Dialogue:
    task: str = ""
    lines: list[Line] = field(default_factory=list)
    said: Line | None = None
    """The latest message, which becomes a line once nobody sends it back."""
    sent_back: tuple[str, str] | None = None
    """A message that is to be written again, and why."""
    reviewed: bool = False
    corrected: bool = False
    steps: Counter[str] = field(default_factory=Counter)
    route: str = ""
    """The label of the edge to take next."""
    _digest: str = ""

    def add(self, line: Line) -> None:
        self.lines.append(line)
        self._digest = fingerprint([self._digest, line.content])
        self.sent_back, self.reviewed = None, False

    def cue(self, after: Result) -> Result:
        """A side's input. The digest stands for all said before, which stored at each turn would grow quadratically."""
        heard = self.sent_back[1] if self.sent_back else self.lines[-1].content if self.lines else self.task
        return Result.of({"message": heard, "dialogue": fingerprint([self.task, self._digest, self.sent_back])}, after)

    def seen_by(self, side: Side) -> list[BaseMessage]:
        seen = [(AIMessage if line.side == side else HumanMessage)(line.content) for line in self.lines]
        return [*seen, AIMessage(self.sent_back[0]), HumanMessage(self.sent_back[1])] if self.sent_back else [*seen]

    def result(self, ending: Ending) -> RolePlayResult:
        solution = next((line.content for line in reversed(self.lines) if line.side == "assistant"), "")
        return RolePlayResult(task=self.task, solution=solution, reason=ending[0], why=ending[1], transcript=self.lines)
