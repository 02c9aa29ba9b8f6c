"""What a paused run asks a person, and the three answers."""

from typing import Any, Literal

from pydantic import BaseModel

from troupeflow.state.errors import UsageError
from troupeflow.state.values import decode, encode, restore, shorten


class Question(BaseModel, frozen=True):
    """`value` is the step's input (`before`), its result (`after`) or the plan. `step` is `None` for the whole flow."""

    id: str
    step: str | None
    kind: Literal["before", "after", "plan"]
    value: Any


class Answer(dict[str, Any]):
    """Answers are plain JSON underneath, so they pass through LangGraph's checkpoints and HTTP unchanged."""


class Approve(Answer):
    def __init__(self) -> None:
        super().__init__(action="approve")

    def __repr__(self) -> str:
        return "Approve()"


class Edit(Answer):
    """Go on with `value` in place of the input, the result or the plan."""

    def __init__(self, value: Any) -> None:
        try:
            super().__init__(action="edit", value=encode(value))
        except ValueError as error:
            raise UsageError(f"this edit cannot be stored: {error}", "Give JSON data or a Pydantic model.") from None

    @property
    def value(self) -> Any:
        return decode(self["value"])

    def __repr__(self) -> str:
        return f"Edit({self.value!r})"


class Reject(Answer):
    """Fail the step, or send the plan back, with `reason`."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(action="reject", reason=encode(str(reason)))

    @property
    def reason(self) -> str:
        return str(self["reason"])

    def __repr__(self) -> str:
        return f"Reject({self.reason!r})"


def read_answer(answer: object) -> Answer:
    """An answer from itself or from its JSON form."""
    match answer:
        case {"action": "approve"}:
            return Approve()
        case {"action": "edit", "value": value}:
            try:
                return Edit(restore(value))
            except (AttributeError, LookupError, TypeError):
                return Edit(value)  # Not our tags after all, only keys that look like them.
        case {"action": "reject", **rest}:
            return Reject(str(rest.get("reason") or ""))
    raise UsageError(
        f"{shorten(repr(answer), 80)} is not an answer",
        'Give Approve(), Edit(value) or Reject(reason); as JSON, {"action": "approve"}, '
        '{"action": "edit", "value": …} or {"action": "reject", "reason": …}.',
    )
