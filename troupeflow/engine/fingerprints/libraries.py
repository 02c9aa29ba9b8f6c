"""Which parts of a library's object count: a model's settings, a graph's nodes, a table's cells, a lock's type."""

import contextvars
import copyreg
import functools
import io
import itertools
import os
import random
import re
import types
import typing
import weakref
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from troupeflow.engine.fingerprints.classes import attributes, field_settings
from troupeflow.engine.fingerprints.origins import by_class, is_library_class
from troupeflow.engine.fingerprints.own_state import at_first_sight
from troupeflow.engine.fingerprints.refusal import Unreadable
from troupeflow.state.secrets import is_secret_name
from troupeflow.state.typed.held import SECRET_TYPES

_PLUMBING_PACKAGES = frozenset(
    ("thread", "threading", "asyncio", "queue", "concurrent", "multiprocessing", "logging")
) | {"socket", "ssl", "loguru", "structlog", "tqdm", "filelock", "opentelemetry", "anyio", "pytest"}
_PLUMBING_CLASS = re.compile(
    r"(Client|ClientSession|APIResource|Pool|Lock|Semaphore|Logger|Tracer|CheckpointSaver|Limiter|CallbackHandler"
    r"|CallbackManager|^Session|^Console|^Redis|^Engine|^BaseCache|^_Environ|^TemporaryDirectory|InteractiveShell)$"
)
# They bear on how a call is watched, sent or paid for, and not on its result.
_NOT_SETTINGS = re.compile(
    r"callbacks|callback_manager|tags|verbose|cache|rate_limiter|profile|(\w+_)?(client|timeout|proxy|headers)|max_retries"
)
_ADDRESS_AND_QUERY = re.compile(r"([?&](?:\w*key|sig|signature|code)=)[^&]+|(?<=://)[^/@\s]+@", re.I)
_LIST_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())), type(iter(range(1))))
_TYPING = ("typing", "typing_extensions")

counts_used_tools = contextvars.ContextVar("troupeflow_counts_used_tools", default=False)
"""For comparing with runs of earlier releases, in which a LangChain tool's first use changed its fingerprint."""


def is_plumbing(value: Any) -> bool:
    return isinstance(value, SECRET_TYPES) or _is_plumbing_class(type(value))


@by_class
def _is_plumbing_class(kind: type) -> bool:
    if not is_library_class(kind) or issubclass(kind, Runnable):
        return False
    bases = [base for base in kind.__mro__ if base is not object]
    return kind is itertools.count or any(
        base.__module__.partition(".")[0].lstrip("_") in _PLUMBING_PACKAGES or _PLUMBING_CLASS.search(base.__name__)
        for base in bases
    )


def parts_of(value: Any) -> Any:
    """All that counts apart from its class. Raises `Unreadable`."""
    kind = type(value)
    if is_plumbing(value):
        address = getattr(value, "base_url", None) if hasattr(kind, "base_url") else None
        model = attributes(value).get("model")
        return [address and _without_credentials(str(address)), model if isinstance(model, str) else None]
    if origin := typing.get_origin(value):
        return [origin, *typing.get_args(value)]
    if kind.__module__ in _TYPING:
        return _typing_parts(value)
    if isinstance(value, PurePath):
        return os.fspath(value)
    if isinstance(value, FieldInfo):
        return field_settings(value)
    if isinstance(value, Pregel):
        return _graph_parts(value)
    if isinstance(value, io.IOBase | Iterator | random.Random) or kind.__module__ == "numpy.random._generator":
        return _moving_parts(value)
    if isinstance(value, contextvars.ContextVar):
        try:
            return [value.get()]
        except LookupError:
            return [None]
    if isinstance(value, weakref.ref):
        return [value()]
    if isinstance(value, types.MappingProxyType | weakref.WeakKeyDictionary | weakref.WeakValueDictionary):
        return dict(value)
    if kind.__module__ == "unittest.mock":
        raise Unreadable("a mock")
    if kind.__name__.endswith(("Connection", "Cursor")):
        raise Unreadable("an open connection, whose data cannot be seen")
    return _state(value)


def model_attributes(model: BaseModel) -> dict[str, Any]:
    found = attributes(model)
    if isinstance(model, BaseMessage):  # LangChain and LangGraph give messages random ids.
        found.pop("id")
        if found.get("tool_calls"):
            found["tool_calls"] = [{**call, "id": None} for call in found["tool_calls"]]
    if not isinstance(model, Runnable):
        return found
    if isinstance(model, RunnableBinding):  # The rest of a config says how a call is watched.
        found |= {"config": model.config.get("configurable"), "config_factories": None}
    if isinstance(model, BaseTool) and not counts_used_tools.get():  # It keeps its schema from its first use on.
        found |= at_first_sight(model, lambda: {name: found.get(name) for name in BaseTool.__private_attributes__})
    left_out = _not_settings(type(model))
    return {
        name: _without_credentials(value) if isinstance(value, str) and value.startswith("http") else value
        for name, value in found.items()
        if name not in left_out and (value is not None or not isinstance(model, BaseLanguageModel))
    }


@by_class
def _not_settings(kind: type[BaseModel]) -> frozenset[str]:
    """Only a library's own fields: the user's `timeout` may mean anything."""
    library: Any = next(base for base in kind.__mro__ if is_library_class(base) and issubclass(base, BaseModel))
    names = {name for name in library.model_fields if _NOT_SETTINGS.fullmatch(name) or is_secret_name(name)}
    if issubclass(kind, BaseLanguageModel):
        # `i` is how far a fake model has come in its script.
        names |= {"metadata", "i", *library.__private_attributes__}
    return frozenset(names)


def _without_credentials(address: str) -> str:
    return _ADDRESS_AND_QUERY.sub(lambda found: found[1] or "", address)


def _typing_parts(value: Any) -> Any:
    if isinstance(value, typing.ForwardRef):
        return value.__forward_arg__
    if not hasattr(value, "__name__"):
        return repr(value)
    return [getattr(value, name, None) for name in ("__name__", "__bound__", "__supertype__", "__value__")]


def _graph_parts(graph: Any) -> Any:
    stops = [graph.interrupt_before_nodes, graph.interrupt_after_nodes, (graph.config or {}).get("configurable")]
    if builder := getattr(graph, "builder", None):
        schemas = [builder.state_schema, builder.input_schema, builder.output_schema, builder.context_schema]
        return [builder.nodes, builder.edges, builder.waiting_edges, dict(builder.branches), schemas, stops]
    return [{name: node.bound for name, node in graph.nodes.items()}, stops]


def _moving_parts(value: Any) -> Any:
    """Using one of these moves it on, so it counts as it was at first."""
    if isinstance(value, io.StringIO | io.BytesIO):
        return at_first_sight(value, value.getvalue)
    if isinstance(value, io.IOBase):
        if "r" in str(getattr(value, "mode", "")) or (not value.closed and value.readable()):
            raise Unreadable("an open file, whose content cannot be seen")
        return None
    if isinstance(value, random.SystemRandom):
        return None
    if isinstance(value, random.Random):
        return at_first_sight(value, lambda: repr(value.getstate()))
    if isinstance(value, _LIST_ITERATORS):
        return at_first_sight(value, lambda: value.__reduce__()[1:])
    if isinstance(value, Iterator):
        raise Unreadable("an iterator, whose items cannot be seen without using them up")
    return at_first_sight(value, lambda: value.bit_generator.state)


def _state(value: Any) -> Any:
    """What pickling would keep, which is how a class says what its data is."""
    kind: Any = type(value)
    try:
        reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
    except Exception as error:
        raise Unreadable(f"a {kind.__name__}, whose content cannot be read") from error
    if isinstance(reduced, str):
        return reduced
    maker, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if kind.__getstate__ is object.__getstate__ and kind.__reduce__ is object.__reduce__ and state is not None:
        state = attributes(value)
    if isinstance(maker, functools.partial):  # It holds a part of the data, such as a `methodcaller`'s keywords.
        arguments = (maker, arguments)
    return [arguments, state, items and list(items), pairs and list(pairs)]
