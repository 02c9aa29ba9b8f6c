"""A role play driven one turn at a time, on top of `Run.step`."""

from dataclasses import dataclass
from typing import Any

from troupeflow.runs.run import Answers, Run
from troupeflow.state.errors import UsageError
from troupeflow.state.usage import Budget, Usage
from troupeflow.state.values import as_text
from troupeflow.state.workspace import Entry


@dataclass(frozen=True)
class Reply:
    """`info` holds the side's `usage` in this turn, and under `terminators` the reason for stopping, if any."""

    content: str
    terminated: bool
    info: dict[str, Any]


class Session:
    """Made by `RolePlay.session`. `run` is an ordinary run, to draw, fork or resume."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._given: dict[str, int] = {}
        """The version of each entry that has been handed out. A play that is tried again uses the same paths."""

    def init_chat(self) -> str:
        """Run the task specifier, if there is one, and give the task that the two sides will work on."""
        while any(_member_of(path) == "@specify" for path in self.run.next):
            self._advance()
        workspace = self.run.workspace
        return as_text(workspace["@specify"].value if "@specify" in workspace else self.run.task)

    def step(self, answers: Answers | None = None, *, budget: Budget | None = None) -> tuple[Reply, Reply]:
        """One instruction and its solution, as `(assistant, user)`. A side that did not speak has no content."""
        if self.run.status == "done" and not self._fresh("user"):
            raise UsageError(f"the play is over: {self.run.output.why}", "Its result is in session.run.output.")
        while self.run.status != "done" and not self._turn_is_over():
            self._advance(answers, budget)
            answers = budget = None
        replies = self._reply("assistant"), self._reply("user")
        self._given = {path: entry.version for path, entry in self.run.workspace.items()}
        return replies

    def _advance(self, answers: Answers | None = None, budget: Budget | None = None) -> None:
        self.run.step(answers, budget=budget)
        last = self.run.events[-1]
        if last.type == "run_paused" and last.reason != "step":
            remedy = "Call step() again, with the answers or with budget=…."
            raise UsageError(f"the play is paused: {last.text}", remedy)

    def _turn_is_over(self) -> bool:
        return bool(self._fresh("assistant")) and [_member_of(path) for path in self.run.next] == ["user"]

    def _fresh(self, side: str) -> list[Entry]:
        return [
            entry
            for path, entry in self.run.workspace.items()
            if self._given.get(path) != entry.version and path.partition("#")[0] == side and "/" not in path
        ]

    def _reply(self, side: str) -> Reply:
        entries, over = self._fresh(side), self.run.status == "done"
        usage = sum((entry.usage for entry in entries), Usage())
        info = {"usage": usage, "terminators": [self.run.output.reason] if over else []}
        return Reply(as_text(entries[-1].value) if entries else "", over, info)


def _member_of(path: str) -> str:
    return path.partition("/")[0].partition("#")[0]
