"""The state of a workflow's graph."""

from collections.abc import Sequence
from typing import Annotated, Any

from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel
from langgraph.graph.message import add_messages
from typing_extensions import TypedDict  # On Python 3.11, Pydantic accepts no other.

from troupeflow.state.patches import patched

PROGRESS = "@progress"
"""The key of all else that passes between nodes: a pattern's input, its variables and the route that it took."""


def merge_entries(entries: dict[str, Any], writes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """`None` drops an entry."""
    merged = dict(entries)
    for write in writes:
        merged |= write
        for path in [path for path, entry in write.items() if entry is None]:
            del merged[path]
    return merged


def merge_progress(progress: dict[str, Any], patches: Sequence[dict[str, Any]]) -> dict[str, Any]:
    # LangGraph orders a superstep's writes by name, but its nodes changed their shared variables in order of time.
    for patch in sorted(patches, key=lambda patch: patch.get("clock", [])):
        progress = patched(progress, patch)
    return progress


def latest(old: Any, new: Any) -> Any:
    return new


# Each snapshot stores the whole workspace again, and a task's first write replaces it anyway.
Entries = Annotated[dict[str, Any], DeltaChannel(merge_entries, dict, snapshot_frequency=1000)]
Progress = Annotated[dict[str, Any], DeltaChannel(merge_progress, dict, snapshot_frequency=1000)]


class WorkflowResult(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    output: Annotated[Any, latest]
    workspace: Entries
    """Plain JSON. `Workspace(state["workspace"])` is its typed view."""
    run_id: Annotated[str, latest]


class WorkflowState(WorkflowResult, total=False):
    """What a compiled workflow takes and gives. Subclass it to add typed keys, and pass the class as `state=`."""

    task: Annotated[Any, latest]
