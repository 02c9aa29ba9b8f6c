"""A checkpointer for the graphs that run inside one call of a step."""

import base64
import contextlib
import copy
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    copy_checkpoint,
)
from pydantic import BaseModel

from troupeflow.journal.serializers import TypedSerializer
from troupeflow.state.errors import Unworkable
from troupeflow.state.typed_state import holds_secret

_SERIALIZER = TypedSerializer()
_SCALARS = frozenset((str, int, float, bool, bytes, type(None)))


class StepSaver(BaseCheckpointSaver[int]):
    """Holds each graph's last checkpoint as copied objects. Only a call that stops pays for turning them into text."""

    def __init__(self, dumped: str | None = None) -> None:
        super().__init__(serde=_SERIALIZER)
        self._checkpoints: dict[str, dict[str, Sequence[Any]]] = {}
        """By namespace and id: the checkpoint, its metadata and its parent's id."""
        self._writes: dict[str, dict[str, dict[str, Sequence[Any]]]] = {}
        if dumped:
            self._checkpoints, self._writes = _SERIALIZER.loads_typed(("msgpack", base64.b64decode(dumped)))

    def dump(self) -> str | None:
        if not self._checkpoints:
            return None
        held, cause = [self._checkpoints, self._writes], "the state of a graph that stops cannot be stored"
        if holds_secret(held):
            raise Unworkable(f"{cause}, since it holds a secret", "Pass that in `deps`.", fatal=True)
        try:
            return base64.b64encode(_SERIALIZER.dumps_typed(held)[1]).decode()
        except TypeError as error:
            raise Unworkable(f"{cause}: {error}", "Keep only data in it.", fatal=True) from error

    @property
    def namespaces(self) -> Iterable[str]:
        return self._checkpoints.keys()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        place = config["configurable"]
        known = self._checkpoints.get(namespace := place.get("checkpoint_ns", ""), {})
        if (name := place.get("checkpoint_id") or max(known, default="")) not in known:
            return None
        checkpoint, metadata, parent = known[name]
        writes = [(task, key, it) for task, key, it in self._writes.get(namespace, {}).get(name, {}).values()]
        before = _at(config, parent) if parent else None
        return CheckpointTuple(_at(config, name), _snapshot(checkpoint), metadata, before, _snapshot(writes))

    def list(self, config: RunnableConfig | None, **_: Any) -> Iterator[CheckpointTuple]:
        found = self.get_tuple(config) if config else None
        return iter([found] if found else [])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        namespace, parent = config["configurable"].get("checkpoint_ns", ""), config["configurable"].get("checkpoint_id")
        known = self._checkpoints.setdefault(namespace, {})
        checkpoint, old = copy_checkpoint(checkpoint), known[parent][0]["channel_values"] if parent in known else {}
        values = {
            key: old[key] if key in old and key not in new_versions and _is_same(old[key], value) else _snapshot(value)
            for key, value in checkpoint["channel_values"].items()
        }
        if not metadata.get("counters_since_delta_snapshot"):  # Such a channel is read from the older ones' writes.
            for name in [*known]:
                del known[name]
                self._writes.get(namespace, {}).pop(name, None)
        known[checkpoint["id"]] = [checkpoint | {"channel_values": values}, dict(metadata), parent]
        return _at(config, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        place = config["configurable"]
        kept = self._writes.setdefault(place.get("checkpoint_ns", ""), {}).setdefault(place["checkpoint_id"], {})
        for number, (key, value) in enumerate(writes):
            kept[f"{task_id} {WRITES_IDX_MAP.get(key, number)}"] = [task_id, key, _snapshot(value)]

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def alist(self, config: RunnableConfig | None, **_: Any) -> AsyncIterator[CheckpointTuple]:
        for found in self.list(config):
            yield found

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id)


def _is_same(old: Any, value: Any) -> bool:
    """A node may have changed it in place, which gives it no new version."""
    with contextlib.suppress(Exception):
        return old is value or bool(old == value)
    return False


def _snapshot(value: Any) -> Any:
    """Nodes may change their data in place. `deepcopy` would also copy clients and arrays, or fail on them."""
    with contextlib.suppress(Exception):  # It may hold itself, or refuse a copy.
        return _copied(value)
    return value


def _copied(value: Any) -> Any:
    """Scalars get no call of their own, since a state may hold very many."""
    if (kind := type(value)) is dict:
        return {key: item if type(item) in _SCALARS else _copied(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return kind(value if _SCALARS.issuperset(map(type, value)) else map(_copied, value))
    if kind in _SCALARS:
        return value
    is_data = isinstance(value, BaseModel) or (hasattr(kind, "__dataclass_fields__") and hasattr(value, "__dict__"))
    if is_data and not isinstance(value, BaseMessage):  # To copy those at each turn doubles a long agent's time.
        vars(own := copy.copy(value)).update(_copied(vars(value)))
        return own
    return copy.copy(value) if isinstance(value, dict | list | set | deque) else value


def _at(config: RunnableConfig, checkpoint_id: str) -> RunnableConfig:
    place = {key: config["configurable"].get(key, "") for key in ("thread_id", "checkpoint_ns")}
    return {"configurable": place | {"checkpoint_id": checkpoint_id}}
