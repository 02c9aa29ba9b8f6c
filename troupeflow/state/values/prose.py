"""Results that people read as text, though they have fields."""

from typing import Any

from pydantic import BaseModel


class Prose(BaseModel, frozen=True):
    """A result that is read as `str(result)`, where others are read as JSON."""

    @property
    def gist(self) -> Any:
        """The answer alone, without the account of how it came about."""
        raise NotImplementedError


def gist_of(value: Any) -> Any:
    return gist_of(value.gist) if isinstance(value, Prose) else value
