"""Work that code does for a step before its model is asked."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record


@dataclass(frozen=True)
class Opening:
    """A conversation's first messages."""

    messages: list[BaseMessage]
    source_ids: Sequence[str] = ()
    """The passages in them."""
    misses: Sequence[tuple[Any, Record]] = ()
    """The arguments and results of calls that gave nothing, and that count as the step's own."""


Briefing = Callable[[Step, list[BaseMessage]], Awaitable[Opening]]


async def briefed(step: Step, briefing: Briefing | None, messages: list[BaseMessage]) -> Opening:
    return await briefing(step, messages) if briefing else Opening(messages)
