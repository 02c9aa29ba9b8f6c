"""Lets data show itself in a notebook, while its HTML lives in `views`."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayed:
    to_html: ClassVar[Callable[[Any], str]]
    """Set by the package's `__init__`, which may know of both folders."""

    def _repr_html_(self) -> str:
        return Displayed.to_html(self)
