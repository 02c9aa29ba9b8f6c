"""What model calls used, and how much a run may use."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel

from troupeflow.state.display import Displayed
from troupeflow.state.errors import UsageError

if TYPE_CHECKING:
    from langchain_core.messages.ai import UsageMetadata

Number = TypeVar("Number", int, float)


def _sum(first: Number | None, second: Number | None) -> Number | None:
    return None if first is None or second is None else first + second


class Usage(Displayed, BaseModel, frozen=True):
    """Model calls, their tokens and their cost in US dollars. A total that includes an unknown is `None`."""

    input_tokens: int | None = 0
    output_tokens: int | None = 0
    calls: int = 0
    cost: float | None = 0.0

    @property
    def tokens(self) -> int | None:
        """Input and output tokens together, or `None` if either is unknown."""
        return _sum(self.input_tokens, self.output_tokens)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=_sum(self.input_tokens, other.input_tokens),
            output_tokens=_sum(self.output_tokens, other.output_tokens),
            calls=self.calls + other.calls,
            cost=_sum(self.cost, other.cost),
        )


class RunUsage(Usage, frozen=True):
    """A run's total, with the calls that each step made itself and those that each model served."""

    by_step: dict[str, Usage] = {}
    by_model: dict[str, Usage] = {}

    def __repr_args__(self) -> list[tuple[str, object]]:
        return [(name, getattr(self, name)) for name in Usage.model_fields]


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on a run's whole life. Reaching one pauses the run; a larger budget resumes it."""

    tokens: int | None = None
    calls: int | None = None
    cost: float | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            limit = getattr(self, field.name)
            if limit is not None and (isinstance(limit, bool) or not isinstance(limit, int | float) or not limit >= 0):
                raise UsageError(f"Budget({field.name}={limit!r}) is not a limit", "Give a number, 0 or more.")


def usage_metadata(usage: Usage) -> "UsageMetadata | None":
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    total = usage.input_tokens + usage.output_tokens
    return {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "total_tokens": total}
