"""Warns of two habits, from plain Python and from LangGraph, by which a function does not change the state here."""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from troupeflow.engine import updates
from troupeflow.engine.context import Context, StateView, context_parameter
from troupeflow.engine.fingerprints.stack import WRITES
from troupeflow.engine.fingerprints.uses import read_code
from troupeflow.engine.step import Step


def warn_of_lost_updates(step: Step, fn: Any, context: Context | None, returned: Any) -> None:
    hints = step.execution.schema.hints
    # Its result may go into the state as part of that of a pattern around it.
    if not hints or step.progress.updates or any(each.member.rules.writes for each in step.lineage()):
        return
    if key := next(_unused_copies(fn, context, returned), None):
        cause = f"adds to a copy of the state's key '{key}'"
    elif type(returned) is dict and returned.keys() <= hints.keys() and _is_an_update(step, returned):
        cause = f"returns a dict with the state's key '{(key := next(iter(returned)))}'"
    else:
        return
    remedy = f"To change it, call context.update({key}=…), or set writes=."
    warnings.warn(f"step '{step.path}' {cause}, which leaves the state as it is. {remedy}", stacklevel=1)


def _unused_copies(fn: Any, context: Context | None, returned: Any) -> Iterator[str]:
    """The keys whose copy the function has added to, and then neither returned nor read."""
    if context and isinstance(state := context.state, StateView):
        given_back = {*map(id, [returned, *(returned.values() if type(returned) is dict else ())])}
        for key, value in state.grown().items():
            if id(value) not in given_back and (key in state.read_again or not _reads_its_copy(fn, key)):
                yield key


def _reads_its_copy(fn: Any, key: str) -> bool:
    code = getattr(inspect.unwrap(fn), "__code__", None)
    uses = read_code(code).by_parameter.get(context_parameter(fn) or "", ()) if code else ()
    reads = (use for use in uses if use.action not in (*WRITES, "tell"))
    return any(use.name.place.path[:2] == (("attr", "state"), ("item", key)) for use in reads)


def _is_an_update(step: Step, values: dict[str, Any]) -> bool:
    """Not if it only reports the state, or is for a next step that takes a dict or writes the key itself."""
    chain = step.parent.member.members if step.parent and step.parent.member.kind == "sequential" else {}
    following = next((chain[after] for name, after in pairwise(chain) if name == step.origin[-1]), None)
    if following and (following.rules.writes in values or hasattr(following, "runnable")):
        return False
    with contextlib.suppress(Exception):  # Arrays cannot be compared so.
        return not values.items() <= updates.state_so_far(step).items()
    return False
