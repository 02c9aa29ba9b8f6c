"""The config that a user's code inherits. Our graphs around it must not take a graph's own limit or store away."""

import contextlib
import dataclasses
import inspect
import sys
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import DEFAULT_RECURSION_LIMIT, var_child_runnable_config
from langgraph.pregel import Pregel
from langgraph.runtime import RunControl, Runtime

from troupeflow.state.config_keys import RUNTIME
from troupeflow.state.scoped import scoped

# Every loop of a pattern has a cap of its own.
NO_RECURSION_LIMIT = sys.maxsize
# LangGraph keeps a key with two underscores out of checkpoints and traces.
_CALLERS_LIMIT = "__troupeflow.recursion_limit"
TOLD = "__troupeflow.told"
"""What a compiled workflow that is a member is told beside its input, as keywords of `Step`."""


def unlimited(config: RunnableConfig, is_inside: bool = True) -> RunnableConfig:
    """For a graph of ours. The caller's recursion limit is set aside for the user's graphs inside."""
    inherited = _callers_limit(var_child_runnable_config.get() or {})
    if not is_inside and inherited == DEFAULT_RECURSION_LIMIT:  # Every runnable and tool fills this in.
        inherited = None
    aside = {_CALLERS_LIMIT: _callers_limit(config) or inherited}
    return {**config, "recursion_limit": NO_RECURSION_LIMIT, "configurable": config.get("configurable", {}) | aside}


def for_user_code(config: RunnableConfig) -> RunnableConfig:
    own = config.copy()
    own.pop("recursion_limit", None)
    if limit := _callers_limit(config):
        own["recursion_limit"] = limit
    own["configurable"] = configurable = dict(config.get("configurable", {}))
    configurable.pop(TOLD, None)
    if type(runtime := configurable.get(RUNTIME)) is Runtime:
        parts = {field.name: getattr(runtime, field.name) for field in dataclasses.fields(runtime)}
        configurable[RUNTIME] = _ForOwnGraphs(**parts)
    return own


def inherited_by_user_code() -> contextlib.AbstractContextManager[None]:
    around = var_child_runnable_config.get()
    return scoped(var_child_runnable_config, around and for_user_code(around))


def _callers_limit(config: RunnableConfig) -> int | None:
    limit = config.get("recursion_limit")
    return config.get("configurable", {}).get(_CALLERS_LIMIT) if limit == NO_RECURSION_LIMIT else limit


class _ForNodes(RunControl):
    """A graph's nodes can ask for a drain and see one. Its loop cannot, since to stop would fail its step halfway."""

    def __init__(self, control: RunControl) -> None:
        self._control = control

    def request_drain(self, reason: str = "shutdown") -> None:
        self._control.request_drain(reason)

    @property
    def drain_requested(self) -> bool:
        asker = frame.f_back.f_globals.get("__package__") if (frame := inspect.currentframe()) and frame.f_back else ""
        return asker != "langgraph.pregel" and self._control.drain_requested

    @property
    def drain_reason(self) -> str | None:
        return self._control.drain_reason


class _ForOwnGraphs(Runtime[Any]):
    """Gives a graph that asks for the store its own, and lets it run to its end at a drain.

    LangGraph takes a subgraph's store from the runtime around it, even if that has none, and does not say which graph
    asks. The runtime cannot be left out, since `get_stream_writer()` and `get_runtime()` read it too.
    """

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name != "control" and (name != "store" or value is not None):
            return value
        asker = frame.f_back.f_locals.get("self") if (frame := inspect.currentframe()) and frame.f_back else None
        if not isinstance(asker, Pregel):
            return value
        return asker.store if name == "store" else value and _ForNodes(value)
