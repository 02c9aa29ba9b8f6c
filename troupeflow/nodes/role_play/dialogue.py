"""What the two sides of a role play have said, as each of them sees it, and the result that it comes to."""

from collections import Counter
from dataclasses import dataclass, field
from functools import reduce
from itertools import cycle
from typing import Literal, get_args

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel

from troupeflow.engine.step import Result
from troupeflow.nodes.prompts import text_of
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
    roles: dict[str, str] = field(default_factory=dict)
    spoken: list[Result] = field(default_factory=list)
    """The messages that count, the instructor's first. They are entries, so an edit of one is what the others read."""
    said: Result | None = None
    """The solver's latest message, while the critic has it."""
    sent_back: tuple[str, str] | None = None
    """A message that is to be written again, and why."""
    reviewed: bool = False
    corrected: bool = False
    steps: Counter[str] = field(default_factory=Counter)
    route: str = ""
    """The label of the edge to take next."""
    ending: Ending | None = None

    @property
    def lines(self) -> list[Line]:
        return [self.line(side, message) for side, message in zip(cycle(get_args(Side)), self.spoken)]

    def line(self, side: Side, message: Result) -> Line:
        return Line(side=side, role=self.roles[side], content=text_of(message.data))

    def add(self, message: Result) -> None:
        self.spoken.append(message)
        self.sent_back, self.reviewed, self.said = None, False, None

    def cue(self, after: Result) -> Result:
        """A side's input. The digest stands for all said before, which stored at each turn would grow quadratically."""
        texts = [line.content for line in self.lines]
        digest = reduce(lambda before, text: fingerprint([before, text]), texts, "")
        heard = self.sent_back[1] if self.sent_back else texts[-1] if texts else self.task
        return Result.of({"message": heard, "dialogue": fingerprint([self.task, digest, self.sent_back])}, after)

    def seen_by(self, side: Side) -> list[BaseMessage]:
        seen = [(AIMessage if line.side == side else HumanMessage)(line.content) for line in self.lines]
        return [*seen, AIMessage(self.sent_back[0]), HumanMessage(self.sent_back[1])] if self.sent_back else [*seen]

    def result(self) -> RolePlayResult:
        ending = self.ending
        assert ending is not None
        solution = next((line.content for line in reversed(self.lines) if line.side == "assistant"), "")
        return RolePlayResult(task=self.task, solution=solution, reason=ending[0], why=ending[1], transcript=self.lines)
