"""Runs a step's `check`, and reads what it returned."""

import dis
import inspect
import warnings
import weakref
from itertools import pairwise
from typing import Any

from troupeflow.engine import user_code
from troupeflow.engine.member import Check, Member
from troupeflow.state.errors import CheckFailed, TroupeflowError
from troupeflow.state.text import shorten
from troupeflow.state.values import argument_for

_warned: "weakref.WeakSet[Member]" = weakref.WeakSet()


async def run_check(member: Member, data: Any) -> None:
    for check in member.rules.checks:
        await _run(check, member, data)


async def _run(check: Check, member: Member, data: Any) -> None:
    try:
        said = await user_code.call(check, argument_for(check, data))
    except TroupeflowError as error:
        if error.fatal:
            raise
        raise CheckFailed(f"its check failed: {error.cause}") from error.__cause__
    if getattr(said, "shape", None) in ((), (1,)):  # NumPy's and its kin's own truth values.
        said = said.item()
    if said is False:
        name = getattr(check, "__name__", "<lambda>")
        raise CheckFailed("its check returned False" if name == "<lambda>" else f"its check '{name}' returned False")
    if _may_mean_no(check, said) and member not in _warned:
        _warned.add(member)
        warnings.warn(
            f"the check of '{member.name}' returned {shorten(repr(said), 60)}, which counts as a pass. "
            "To fail the step, return False or raise an error.",
            stacklevel=1,
        )


def _may_mean_no(check: Check, said: object) -> bool:
    """`None` is a miss from `re.search`, and a pass from a function that only raises. A text may be a complaint."""
    if said is None:
        code = getattr(inspect.unwrap(getattr(check, "func", check)), "__code__", None)
        steps = pairwise(dis.get_instructions(code)) if code else None
        return steps is None or any(it.opname == "RETURN_VALUE" and last.opname != "LOAD_CONST" for last, it in steps)
    return isinstance(said, str | list | tuple | set) or (isinstance(said, int | float) and not said)
