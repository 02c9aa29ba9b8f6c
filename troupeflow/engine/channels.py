"""Code that reads or writes LangGraph's channels directly, as deepagents' file tools do, gets the typed state.

The channels of the node around a step are not its state: what is written there is in no entry, and a resume loses it.
"""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config

from troupeflow.engine import updates
from troupeflow.engine.context import StateView
from troupeflow.engine.step import Step
from troupeflow.engine.tasks import changed_config, run_within
from troupeflow.state import config_keys as keys
from troupeflow.state.errors import Unworkable
from troupeflow.state.scoped import scoped


class _UnknownKey(Unworkable, KeyError):
    """Code for which the key is optional catches LangGraph's `KeyError`."""


class Channels:
    """Those of one call of the user's code. The object itself is the function that reads them."""

    def __init__(self, step: Step, node: Mapping[str, Any], keeps: bool = True) -> None:
        self._step, self._read, self._send, self._start = step, node[keys.READ], node[keys.SEND], node.get(keys.CALL)
        self._typed, self._has_written, self._keeps = step.execution.schema.tracked, False, keeps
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
        for key, value in writes:
            if key in self._typed and self._takes(key):
                updates.add_update(self._step, key, value, must_fit=False)
        self._send([write for write in writes if write[0] not in self._typed])

    def _takes(self, key: str) -> bool:
        if not self._keeps:
            warnings.warn(
                f"In '{self._step.path or self._step.member.name}', a write to the state's key '{key}' is not kept. "
                "Write in a step's own function, in a tool, or in a @task that one of them waits for.",
                stacklevel=1,
            )
        self._has_written |= self._keeps
        return self._keeps

    def start_task(self, task: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """LangGraph gives a `@task` the graph's own channels. What it writes there is in no entry."""
        assert self._start is not None
        return self._start(run_within(task, self._in_task) if self._typed else task, *arguments, **options)

    @contextlib.contextmanager
    def _in_task(self) -> Iterator[None]:
        """Its writes count if it succeeds."""
        progress = self._step.progress
        own = dataclasses.replace(progress, updates=[*progress.updates])
        inner, known = Channels(self._step.with_progress(own), get_config()["configurable"]), len(own.updates)
        try:
            with changed_config({keys.SEND: inner.send, keys.READ: inner, keys.CALL: inner.start_task}):
                yield
        finally:
            inner._keeps = False
        progress.updates.extend(update for update in own.updates[known:] if self._takes(update[0]))

    def close(self) -> None:
        """As in LangGraph, only the reducer judges the writes. It does so once, since a call may write each token."""
        self._keeps = False
        try:
            if self._has_written:
                updates.state_so_far(self._step)
        except Exception as error:
            cause = f"a reducer of the state refuses what it wrote: {type(error).__name__}: {error}"
            raise Unworkable(cause, fatal=True) from error


def warning_of_lost_writes(step: Step) -> contextlib.AbstractContextManager[None]:
    """Around a node of a `Run`. Code such as a `check` or an `until` has no entry that could hold its writes."""
    config = var_child_runnable_config.get()
    if config and step.execution.schema.tracked and not step.execution.compiled:
        lost = Channels(step, node := config["configurable"], keeps=False)
        config = {**config, "configurable": node | {keys.SEND: lost.send, keys.CALL: lost.start_task}}
    return scoped(var_child_runnable_config, config)
