"""Code that reads or writes LangGraph's channels directly, as deepagents' file tools do, gets the typed state.

The channels of the node around a step are not its state: what is written there is in no entry, and a resume loses it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.checkpoint.serde.types import RESUME

from troupeflow.engine import updates
from troupeflow.engine.context import StateView
from troupeflow.engine.step import Step
from troupeflow.state import config_keys as keys
from troupeflow.state.errors import Unworkable


class _UnknownKey(Unworkable, KeyError):
    """Code for which the key is optional catches LangGraph's `KeyError`."""


class Channels:
    """Those of one call of the user's code. The object itself is the function that reads them."""

    def __init__(self, step: Step, node: Mapping[str, Any]) -> None:
        self._step, self._read, self._send = step, node[keys.READ], node[keys.SEND]
        self._typed, self._has_written = step.execution.schema.tracked, False
        self.args = self._read.args  # `ToolNode` and compiled workflows find the node's channels here.

    def __call__(self, select: str | list[str], fresh: bool = False) -> Any:
        state = StateView(self._step)
        if not isinstance(select, str):
            others = self._read([key for key in select if key not in self._typed], fresh)
            return others | {key: state[key] for key in select if key in self._typed and key in state}
        if select in self._typed:
            return state.get(select)
        try:
            return self._read(select, fresh)
        except KeyError:
            cause = f"it reads the state's key '{select}', which the run does not have"
            raise _UnknownKey(cause, "Add it to the `state=` class.", fatal=True) from None

    def send(self, writes: Sequence[tuple[str, Any]]) -> None:
        """Answers are left out, since the journal keeps them."""
        for key, value in writes:
            if key in self._typed:
                self._has_written = True
                updates.add_update(self._step, key, value, must_fit=False)
        self._send([write for write in writes if write[0] != RESUME and write[0] not in self._typed])

    def check_writes(self) -> None:
        """As in LangGraph, only the reducer judges them. It does so once, since a call may write for each token."""
        try:
            if self._has_written:
                updates.state_so_far(self._step)
        except Exception as error:
            cause = f"a reducer of the state refuses what it wrote: {type(error).__name__}: {error}"
            raise Unworkable(cause, fatal=True) from error
