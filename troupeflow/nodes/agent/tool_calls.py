"""Runs one tool call of a step: recorded so that it never repeats, with any fault as its result."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from troupeflow.engine.reads import is_unchanged
from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.nodes.agent.searching import is_search, run_patiently
from troupeflow.nodes.agent.toolbox import Tool
from troupeflow.state.errors import StepError, TroupeflowError
from troupeflow.state.sources import with_short_ids
from troupeflow.state.values import encode, fingerprint, shorten


async def call_tool(
    step: Step, tools: Mapping[str, Tool], name: str, arguments: Any, *, call_id: str, turn: int = 1
) -> Record:
    """The `tool_returned` record: its `value` is the text for the model, and `error` and `empty` say how it went."""
    data = encode(arguments)
    call, tool = fingerprint([name, data, call_id, turn]), tools.get(name)
    about = {"call": call, "tool": name, "call_id": call_id}
    earlier = step.trace.calls.get(call)
    returned = earlier if earlier and earlier["type"] == "tool_returned" else None
    if returned is None or not _still_holds(step, tool, returned):
        if earlier is None:
            step.record("tool_called", **about, arguments=data)
        await step.journal.flush()  # The reply that asked for an effect must outlive a crash in that effect.
        notes, seen = dict(step.progress.notes), dict(step.progress.seen)
        # Calls run side by side, so each keeps its updates of the state apart.
        own, known = dataclasses.replace(step.progress, updates=[*step.progress.updates]), len(step.progress.updates)
        outcome = await _outcome(step.with_progress(own), tools, name, arguments, turn)
        if returned is None or returned["value"] not in (outcome["value"], with_short_ids(outcome["value"])):
            # What the tool did through its `Context` is part of its result.
            touched: Record = {"notes": _added(notes, step.progress.notes), "seen": _added(seen, step.progress.seen)}
            touched |= {"updates": own.updates[known:]} if own.updates[known:] and not outcome["error"] else {}
            step.record("tool_returned", **about, **outcome, **touched)
            await step.journal.flush()
    else:
        step.progress.notes.update(returned["notes"])
        step.progress.seen.update(returned["seen"])
    record = step.trace.calls[call]
    step.progress.source_ids.update(dict.fromkeys(record["source_ids"]))
    return record


def _still_holds(step: Step, tool: Tool | None, returned: Record) -> bool:
    # A workflow has a memo of its own, which knows of undone and edited steps.
    return not (tool and (tool.local or tool.workflow)) and is_unchanged(step, returned["seen"])


def _added(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in list(after.items()) if key not in before or before[key] != value}


async def _outcome(step: Step, tools: Mapping[str, Tool], name: str, arguments: Any, turn: int) -> Record:
    try:
        if name not in tools:
            raise StepError(f"there is no tool called '{name}'", f"The tools are: {', '.join(tools) or 'none'}.")
        if not isinstance(arguments, dict):
            raise StepError(f"its arguments are not a JSON object: {shorten(str(arguments), 200)}", "Call it again.")
        outcome = await run_patiently(tools[name], step, arguments, turn)
    except TroupeflowError as error:
        if error.fatal and name in tools and (tools[name].workflow or is_search(tools[name])):
            raise
        text = f"The tool '{name}' failed: {error}"
        return {"value": text, "source_ids": [], "empty": False, "error": error.fault().model_dump()}
    return {"value": outcome.text, "source_ids": outcome.source_ids, "empty": outcome.empty, "error": None}
