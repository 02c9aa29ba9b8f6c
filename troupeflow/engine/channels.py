"""Code that reads or writes LangGraph's channels directly, as deepagents' file tools do, gets the typed state.

The channels of the node around a step are not its state: what is written there is in no entry, and a resume loses it.
"""

from collections.abc import Sequence
from typing import Any

from langgraph.checkpoint.serde.types import RESUME

from troupeflow.engine import updates
from troupeflow.engine.context import StateView
from troupeflow.engine.step import Step
from troupeflow.state.errors import Unworkable


def send(step: Step, to_node: Any, writes: Sequence[tuple[str, Any]]) -> None:
    """Answers are left out, since the journal keeps them."""
    typed = step.execution.schema.hints
    for key, value in writes:
        if key in typed:
            updates.add_update(step, key, value)
    to_node([write for write in writes if write[0] != RESUME and write[0] not in typed])


class Reader:
    def __init__(self, step: Step, of_node: Any) -> None:
        self._step, self._of_node = step, of_node
        self.args = of_node.args  # `ToolNode` and compiled workflows find the node's channels here.

    def __call__(self, select: str | list[str], fresh: bool = False) -> Any:
        if not isinstance(select, str):
            state, typed = StateView(self._step), self._step.execution.schema.hints
            others = self._of_node([key for key in select if key not in typed], fresh)
            return others | {key: state[key] for key in select if key in typed and key in state}
        if select in self._step.execution.schema.hints:
            return StateView(self._step).get(select)
        try:
            return self._of_node(select, fresh)
        except KeyError:
            cause = f"it reads the state's key '{select}', which the run does not have"
            raise Unworkable(cause, "Add it to the `state=` class.", fatal=True) from None
