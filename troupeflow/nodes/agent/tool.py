"""A tool with rules of its own."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

from troupeflow.state.errors import UsageError
from troupeflow.state.keywords import refuse_unknown
from troupeflow.state.workspace import Entry

# What other frameworks call these options.
_ELSEWHERE = {"approv": "approve", "confirm": "approve", "retr": "retries", "undo": "compensate", "func": "fn"}


@dataclass(frozen=True)
class Tool:
    """A function or a LangChain tool, with rules for each call of it. Put it in an agent's `tools`.

    `approve` makes a call wait for a person. It may be a function, which is given the call's arguments by name.
    `retries` and `timeout` count for one call. `compensate` undoes a call whose step is undone or fails. It is given
    an `Entry` whose `input` is the arguments, and whose `value` is the result.
    """

    fn: Any
    _: KW_ONLY
    approve: bool | Callable[..., Any] = False
    retries: int = 0
    timeout: float | None = None
    compensate: Callable[[Entry], Any] | None = None

    def __new__(cls, *_: Any, **options: Any) -> Self:
        meant = {name: ours for name in options for part, ours in _ELSEWHERE.items() if part in name}
        advice = "Give a name and other settings to LangChain's @tool."
        refuse_unknown("Tool", options, (field.name for field in fields(cls)), meant, advice)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        retries, timeout = self.retries, self.timeout
        if isinstance(self.fn, Tool):
            raise UsageError("Tool was given another Tool", "Give all the options to one.")
        if not (isinstance(self.approve, bool) or callable(self.approve)):
            remedy = "Give True, False or a function of the tool's arguments."
            raise UsageError(f"Tool(approve={self.approve!r}) cannot work", remedy)
        if type(retries) is not int or retries < 0:
            raise UsageError(f"Tool(retries={retries!r}) cannot work", "Give a whole number, 0 or more.")
        if timeout is not None and (
            isinstance(timeout, bool) or not (isinstance(timeout, int | float) and timeout > 0)
        ):
            raise UsageError(f"Tool(timeout={timeout!r}) cannot work", "Give a number of seconds above 0.")
        if not (self.compensate is None or callable(self.compensate)):
            raise UsageError(f"Tool(compensate={self.compensate!r}) is not a function", "Give one of one argument.")
