"""Runs one tool call of a step: approved if need be, recorded so that it never repeats, with a fault as its result."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from troupeflow.engine import approval, reads
from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.models.loose_json import backslash_fault
from troupeflow.nodes.agent import call_updates
from troupeflow.nodes.agent.agent_tool import AgentTool, Call
from troupeflow.nodes.agent.arguments import WrongArguments
from troupeflow.nodes.agent.attempts import run_tool
from troupeflow.nodes.agent.outcomes import outcome_of, stored
from troupeflow.nodes.agent.tables import is_cut_table, warn_of_cut_table
from troupeflow.state import paths
from troupeflow.state.errors import Rejected, StepError, TroupeflowError, Unworkable
from troupeflow.state.questions import AnyAnswer, Approve, Edit, Reject
from troupeflow.state.sources import with_short_ids
from troupeflow.state.text import shorten
from troupeflow.state.values import encode, fingerprint, plain


async def call_tool(
    step: Step,
    tools: Mapping[str, AgentTool],
    name: str,
    arguments: Any,
    *,
    call_id: str,
    turn: int = 1,
    messages: Sequence[BaseMessage] = (),
) -> Record:
    """The `tool_returned` record: its `value` is the text for the model, and `error` and `empty` say how it went."""
    data = encode(arguments)
    key, tool = fingerprint([name, data, call_id, turn]), tools.get(name)
    about = {"call": key, "tool": name, "call_id": call_id}
    earlier = step.trace.calls.get(key)
    returned = earlier if earlier and earlier["type"] == "tool_returned" else None
    if returned is None or not _still_holds(step, tool, returned):
        if earlier is None:
            step.record("tool_called", **about, arguments=data)
        await step.journal.flush()  # The reply that asked for an effect must outlive a crash in that effect.
        notes, known = dict(step.progress.notes), len(step.progress.updates)
        # Calls run side by side, and each holds while its own reads do. So each keeps its updates and reads apart.
        own = dataclasses.replace(step.progress, updates=[*step.progress.updates], seen={})
        call = Call(name, tool.decoded(arguments) if tool else arguments, call_id, turn, messages)
        try:
            outcome = await _outcome(step.with_progress(own), tools, call, key)
        finally:
            step.progress.seen.update(own.seen)
        is_same = returned and returned["value"] in (outcome["value"], with_short_ids(outcome["value"]))
        if not (is_same and _is_made_at_each_replay(tool)):
            # What the tool did through its `Context` is part of its result.
            touched: Record = {"notes": _added(notes, step.progress.notes), "seen": dict(own.seen)}
            touched |= call_updates.to_record(step, paths.numbered(name, turn), own.updates[known:], own.seen)
            step.record("tool_returned", **about, **outcome, **touched)
            await step.journal.flush()
            if is_cut_table(outcome["value"]):  # Only now, since a warning may be set to raise.
                warn_of_cut_table(name)
    else:
        step.progress.notes.update(returned["notes"])
        step.progress.seen.update(returned["seen"])
    record = step.trace.calls[key]
    step.progress.source_ids.update(dict.fromkeys(record["source_ids"]))
    return call_updates.without_outdated(step, paths.numbered(name, turn), record)


def _still_holds(step: Step, tool: AgentTool | None, returned: Record) -> bool:
    # An edit may mend what made a call fail or find nothing. One that worked has had its effect.
    edited = [] if returned["error"] or returned["empty"] else [f"#state/{key}" for key in reads.edited_midway(step)]
    seen = {read: it for read, it in returned["seen"].items() if read not in edited}
    if _is_made_at_each_replay(tool) or not reads.is_unchanged(step, seen):
        return False
    return bool(edited) or call_updates.follows_same_writes(step, returned)


def _is_made_at_each_replay(tool: AgentTool | None) -> bool:
    """A workflow has a memo of its own, which knows of undone and edited steps."""
    return bool(tool and (tool.local or tool.workflow))


def _added(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in list(after.items()) if key not in before or before[key] != value}


async def _outcome(step: Step, tools: Mapping[str, AgentTool], call: Call, key: str) -> Record:
    if (tool := tools.get(call.name)) is None:
        listed = f"The tools are: {', '.join(tools) or 'none'}."
        return _failed(call, StepError(f"there is no tool called '{call.name}'", listed))
    if not isinstance(call.arguments, dict):
        text = str(call.arguments)
        cause = backslash_fault(text) or f"its arguments are not a JSON object: {shorten(text, 200)}"
        return _failed(call, StepError(cause, "Call it again."))
    try:
        answer = await _approval(step, tool, call, key)
    except WrongArguments as error:
        return _failed(call, error)
    if isinstance(answer, Reject):
        why = f": {answer.reason}" if answer.reason else "."
        text = f"A person rejected this call of '{call.name}', so it did not run{why}"
        return _failed(call, Rejected(f"it was rejected{why}".removesuffix("."))) | {"value": text}
    edited: Record = {}
    if isinstance(answer, Edit):
        call = dataclasses.replace(call, arguments=tool.decoded(plain(answer["value"])))
        edited = {"edited": encode(call.arguments)}
    try:
        returned = await run_tool(step, tool, call, key)
    except TroupeflowError as error:
        if isinstance(error, Unworkable) or (error.fatal and (tool.workflow or tool.search)):
            raise
        return _failed(call, error) | edited
    whole = {"result": stored(returned)} if tool.direct and tool.workflow else {}
    outcome = outcome_of(step, returned, call) | edited | whole
    if outcome["empty"] and (tool.compensate or (not tool.search and approval.question_in(step, key))):
        outcome["empty"] = False  # An action need give nothing.
    return outcome


async def _approval(step: Step, tool: AgentTool, call: Call, key: str) -> AnyAnswer:
    """Nobody is asked about arguments that the tool would refuse."""
    asked = approval.question_in(step, key)
    if asked is None and tool.approve and await tool.approve(step, tool.validated(call.arguments)):
        asked = approval.put_question(
            step, key, "tool", encode(call.arguments), tool=tool.name, json_schema=tool.parameters
        )
    return approval.answers_to(step, [asked])[0] if asked else Approve()


def _failed(call: Call, error: TroupeflowError) -> Record:
    text = f"The tool '{call.name}' failed: {error}"
    return {"value": text, "source_ids": [], "empty": False, "error": error.fault().model_dump()}
