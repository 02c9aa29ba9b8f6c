"""A run in brief, and its form as a checkpoint's metadata.

Savers keep metadata in the clear. So the head passes through the saver's serializer, which may encrypt it, and is kept
under `sealed`. The fields beside that are copies, for indexes and for releases that know only format 1.
"""

import base64
import json
from datetime import datetime
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import BaseModel, Field

from troupeflow.journal.checksums import checked, with_checksum
from troupeflow.journal.serializers import TypedSerializer
from troupeflow.state.events import Status
from troupeflow.state.text import dumps, well_formed

FORMAT = 2
# Redis's saver filters by `source` alone, and only if there is a `step` too.
MARKS = {"troupeflow": "run", "source": "troupeflow", "step": 0}

_COPIED = {"run_id", "workflow", "created", "status", "reason", "format", "cursor", "parent"}
PRIVATE = {"task", "task_key", "thread"}
"""Copied only if the serializer is known not to encrypt. Even a task's key would let someone confirm a guess."""
_OF_FORMAT_1 = {"run_id", "workflow", "task", "created", "status", "reason", "recipe", "format", "cursor"}


class Head(BaseModel):
    """`cursor` sorts by age. `recipe` is the command line's note of how to build the workflow again."""

    run_id: str
    workflow: str
    task: str
    created: float
    status: Status = "ready"
    reason: str | None = None
    recipe: dict[str, Any] | None = None
    task_key: str = ""
    """A fingerprint of the whole task, of which `task` is only the beginning. Runs begun in format 1 have none."""
    parent: str | None = None
    """The id of the run that this one is a fork of."""
    thread: str | None = None
    """The conversation that this run is a turn of."""
    updated: float = 0
    """When it was last stored, which happens whenever the run starts, stops or is answered."""
    batches: int = 0
    """How many its journal had by then. With fewer, the journal has lost its end."""
    format: int = FORMAT
    cursor: str = Field(default_factory=lambda: empty_checkpoint()["id"])


def to_metadata(head: Head, serde: SerializerProtocol) -> dict[str, Any]:
    fields = head.model_dump()
    kind, blob = serde.dumps_typed(with_checksum(dumps(fields))[0])
    copied = _COPIED | PRIVATE if type(serde) in (JsonPlusSerializer, TypedSerializer) else _COPIED
    copies = {name: as_copied(value) for name, value in fields.items() if name in copied and value not in (None, "")}
    return {**MARKS, "task": "", **copies, "sealed": [kind, base64.b64encode(blob).decode()]}


def as_copied(value: Any) -> Any:
    return well_formed(value).replace("\0", "") if isinstance(value, str) else value


def read_head(found: CheckpointTuple, serde: SerializerProtocol) -> Head:
    metadata: dict[str, Any] = dict(found.metadata)
    if metadata["format"] > FORMAT:
        return Head.model_validate(metadata)
    if "sealed" in metadata or metadata["format"] != 1:
        kind, blob = metadata["sealed"]
        return Head.model_validate(json.loads(checked(serde.loads_typed((kind, base64.b64decode(blob))))[0]))
    if missing := _OF_FORMAT_1 - metadata.keys():
        raise KeyError(min(missing))
    return Head.model_validate(metadata | {"updated": datetime.fromisoformat(found.checkpoint["ts"]).timestamp()})
