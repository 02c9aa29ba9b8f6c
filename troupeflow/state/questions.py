"""What a paused run asks a person, and the answers."""

from typing import Any, Literal

from pydantic import BaseModel

from troupeflow.state.errors import UsageError
from troupeflow.state.text import shorten
from troupeflow.state.values import decode, encode, restore


class Question(BaseModel, frozen=True):
    """What a run waits for. `step` is `None` for the whole workflow.

    By `kind`, `value` is the step's input (`before`), its result (`after`), the `plan`, the arguments of a `tool`, or
    what `interrupt()` was given (`input`).
    """

    id: str
    step: str | None
    kind: Literal["before", "after", "plan", "tool", "input"]
    value: Any
    tool: str | None = None
    """The tool whose call waits, if it is one."""
    json_schema: dict[str, Any] | None = None
    """For a form: that of the tool's arguments, or the `response_schema` that `interrupt()` was given."""


class AnyAnswer(dict[str, Any]):
    """Answers are plain JSON underneath, so they pass through LangGraph's checkpoints and HTTP unchanged."""


class Approve(AnyAnswer):
    """The answer that lets the run go on with no change."""

    def __init__(self) -> None:
        super().__init__(action="approve")

    def __repr__(self) -> str:
        return "Approve()"


class Edit(AnyAnswer):
    """Go on with `value` in place of the input, the result, the plan or a tool's arguments."""

    def __init__(self, value: Any) -> None:
        try:
            super().__init__(action="edit", value=encode(value))
        except ValueError as error:
            raise UsageError(f"this edit cannot be stored: {error}", "Give JSON data or a Pydantic model.") from None

    @property
    def value(self) -> Any:
        """The new value."""
        return decode(self["value"])

    def __repr__(self) -> str:
        return f"Edit({self.value!r})"


class Answer(AnyAnswer):
    """For a question of kind "input": `interrupt()` returns `value`."""

    def __init__(self, value: Any) -> None:
        try:
            super().__init__(action="answer", value=encode(value))
        except ValueError as error:
            raise UsageError(f"this answer cannot be stored: {error}", "Give JSON data or a Pydantic model.") from None

    @property
    def value(self) -> Any:
        """What `interrupt()` returns."""
        return decode(self["value"])

    def __repr__(self) -> str:
        return f"Answer({self.value!r})"


class Reject(AnyAnswer):
    """Fail the step, send the plan back, or refuse a tool call, with `reason`."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(action="reject", reason=encode(str(reason)))

    @property
    def reason(self) -> str:
        """Why it was rejected."""
        return str(self["reason"])

    def __repr__(self) -> str:
        return f"Reject({self.reason!r})"


def read_answer(answer: object) -> AnyAnswer:
    """An answer from itself or from its JSON form."""
    match answer:
        case {"action": "approve"}:
            return Approve()
        case {"action": "edit" | "answer" as action, "value": value}:
            kind = Edit if action == "edit" else Answer
            try:
                return kind(restore(value))
            except (AttributeError, LookupError, TypeError):
                return kind(value)  # Not our tags after all, only keys that look like them.
        case {"action": "reject", **rest}:
            return Reject(str(rest.get("reason") or ""))
    raise UsageError(
        f"{shorten(repr(answer), 80)} is not an answer",
        'Give Approve(), Edit(value), Reject(reason) or Answer(value); as JSON, {"action": "approve"}, '
        '{"action": "edit", "value": …}, {"action": "reject", "reason": …} or {"action": "answer", "value": …}.',
    )
