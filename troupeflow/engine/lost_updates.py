"""Warns of two habits, from plain Python and from LangGraph, by which a function does not change the state here."""

import contextlib
import warnings
from typing import Any

from troupeflow.engine import updates
from troupeflow.engine.context import Context, StateView
from troupeflow.engine.step import Step


def warn_of_lost_updates(step: Step, context: Context | None, returned: Any) -> None:
    hints = step.execution.schema.hints
    # Its result may go into the state as part of that of a pattern around it.
    if not hints or step.progress.updates or any(each.member.rules.writes for each in step.lineage()):
        return
    grown = context.state.grown() if context and isinstance(context.state, StateView) else {}
    used = {*map(id, [returned, *(returned.values() if type(returned) is dict else ())])}
    if key := next((key for key, value in grown.items() if id(value) not in used), None):
        cause = f"adds to a copy of the state's key '{key}'"
    elif type(returned) is dict and returned.keys() <= hints.keys() and _differs_from_the_state(step, returned):
        cause = f"returns a dict with the state's key '{(key := next(iter(returned)))}'"
    else:
        return
    remedy = f"To change it, call context.update({key}=…), or set writes=."
    warnings.warn(f"step '{step.path}' {cause}, which leaves the state as it is. {remedy}", stacklevel=1)


def _differs_from_the_state(step: Step, values: dict[str, Any]) -> bool:
    with contextlib.suppress(Exception):  # Arrays cannot be compared so.
        return not values.items() <= updates.state_so_far(step).items()
    return False
