"""Warns of edits that a thread's state shows, but that the steps of a workflow under way never see."""

import warnings
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import convert_to_messages

from troupeflow.engine import updates
from troupeflow.engine.step import Step
from troupeflow.graphs import key_edits
from troupeflow.graphs.node_state import State
from troupeflow.state.values import fingerprint

MESSAGES = "messages_fingerprint"
"""In the run's first record: of the thread's messages as @start left them. `None` once the task is edited."""


def fingerprint_of(messages: Iterable[Any]) -> str:
    return fingerprint([str(it.text) for it in convert_to_messages(messages)])


def warn_of_own(root: Step, state: State) -> None:
    if MESSAGES not in (creation := root.journal.ledger.creation):  # An earlier version began this turn.
        return
    if any(it["type"] == "run_completed" for it in root.journal.ledger.records):  # Its own answer is in the state.
        return
    if state.get("task") is None and creation[MESSAGES] not in (None, fingerprint_of(state.get("messages", ()))):
        cause = "An edit of `messages` does not reach the steps of a workflow that has begun"
        warnings.warn(f"{cause}. Edit `task` instead.", stacklevel=1)
    if state.get("output") is not None:
        cause = "An edit of `output` is lost when the workflow ends"
        warnings.warn(f"{cause}. Edit the last step's entry in `workspace` instead.", stacklevel=1)


def warn_of_hosts(root: Step, held: State) -> None:
    """LangGraph resumes a subgraph from its own checkpoint, whatever the host has come to hold since."""
    schema, creation = root.execution.schema, root.journal.ledger.creation
    first = dict.fromkeys(schema.hints) | updates.initial_state(root.execution)
    stored = key_edits.stored_values(schema.values_in(held))
    keys = list(schema.changed(first, {key: schema.typed(key, data) for key, data in stored.items()}))
    if creation.get(MESSAGES) and isinstance(held.get("task"), str) and held["task"] != creation["task"]:
        keys.append("task")
    if "messages" in held and creation.get(MESSAGES) not in (None, fingerprint_of(held["messages"])):
        keys.append("messages")
    for key in keys:
        warnings.warn(
            f"Your graph's `{key}` has changed since '{root.execution.root.name}' began, and its steps do not see "
            f"that. Before you resume, edit `{'task' if key == 'messages' else key}` in the workflow's own state, "
            "from get_state(config, subgraphs=True).",
            stacklevel=1,
        )
