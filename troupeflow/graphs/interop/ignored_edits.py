"""Warns of edits that a thread's state shows, but that the steps of a workflow under way never see."""

import warnings
from collections.abc import Collection, Iterable
from typing import Any

from langchain_core.messages import convert_to_messages

from troupeflow.engine.step import Step
from troupeflow.graphs import key_edits
from troupeflow.graphs.node_state import State
from troupeflow.journal.packing import Record
from troupeflow.state.values import fingerprint, plain

MESSAGES = "messages_fingerprint"
"""In the run's first record: of the thread's messages as @start left them. `None` once the task is edited."""
_HOST = "host_fingerprints"


def at_the_start(messages: Iterable[Any], from_host: State) -> Record:
    """What the run's first record needs for these warnings."""
    return {MESSAGES: _of_messages(messages)} | ({_HOST: _of_each(from_host)} if from_host else {})


def warn_of_own(root: Step, state: State) -> None:
    if MESSAGES not in (creation := root.journal.ledger.creation):  # An earlier version began this turn.
        return
    # Its own answers are then in the state, after what it was given.
    has_ended = any(it["type"] == "run_completed" for it in root.journal.ledger.records)
    given = [messages := list(state.get("messages", ()))]
    while has_ended and messages and messages[-1].type != "human":
        given.append(messages := messages[:-1])
    if state.get("task") is None and creation[MESSAGES] not in (None, *map(_of_messages, given)):
        cause = "An edit of `messages` does not reach the steps of a workflow that has begun"
        warnings.warn(f"{cause}. Edit `task` instead.", stacklevel=1)
    if state.get("output") is not None and not has_ended:
        cause = "An edit of `output` is lost when the workflow ends"
        warnings.warn(f"{cause}. Edit the last step's entry in `workspace` instead.", stacklevel=1)


def warn_of_hosts(root: Step, from_host: State) -> None:
    """LangGraph resumes a subgraph from its own checkpoint, whatever the host has come to hold since."""
    first = root.journal.ledger.creation.get(_HOST)
    for key in (key for key, now in _of_each(from_host).items() if now != first.get(key)) if first else ():
        warnings.warn(
            f"Your graph's `{key}` has changed since '{root.execution.root.name}' began, and its steps do not see "
            f"that. Before you resume, edit `{'task' if key == 'messages' else key}` in the workflow's own state, "
            "from get_state(config, subgraphs=True).",
            stacklevel=1,
        )


def warn_of_restart(node: str, namespace: str, addressed: Collection[str]) -> None:
    """Going back gives a node a new task. Its subgraph then has a new namespace, without the checkpoint asked for."""
    if namespace not in addressed and any(it.rpartition(":")[0] == namespace.rpartition(":")[0] for it in addressed):
        warnings.warn(
            f"LangGraph cannot go back to a checkpoint inside '{node}', so that starts again, and an edit there is "
            "lost. Edit it while the thread has stopped in it, and resume with the thread's own config. Once it has "
            "finished, edit its own entry in the outer state.",
            stacklevel=1,
        )


def _of_messages(messages: Iterable[Any]) -> str:
    return fingerprint([str(it.text) for it in convert_to_messages(messages)])


def _of_each(values: State) -> dict[str, str]:
    others = key_edits.stored_values({key: it for key, it in values.items() if key != "messages"})
    found = {key: _in_any_order(plain(data)) for key, data in others.items()}
    return found | ({"messages": _of_messages(values["messages"])} if "messages" in values else {})


def _in_any_order(data: Any) -> str:
    """A checkpointer gives a set back in another order, and a tuple as a list."""
    if isinstance(data, dict):
        data = [f"{key} {_in_any_order(item)}" for key, item in data.items()]
    return fingerprint(sorted(map(_in_any_order, data)) if isinstance(data, list) else data)
