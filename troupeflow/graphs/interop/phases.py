"""The nodes around a compiled workflow's own, which are the step wrapper's phases for the workflow as a whole."""

import uuid
import warnings
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langgraph.types import Overwrite

from troupeflow.engine import billing, outcomes, updates, wrapper
from troupeflow.engine.step import Result, Step
from troupeflow.graphs import key_edits, node_state
from troupeflow.graphs.interop import ignored_edits, released_threads
from troupeflow.graphs.interop.outermost import Outermost
from troupeflow.graphs.node_state import NodeOutput, State
from troupeflow.graphs.wiring import END, ENTER, FINISH, PAUSE
from troupeflow.journal.packing import Record
from troupeflow.journal.thread_journal import Task
from troupeflow.nodes.prompts import text_of
from troupeflow.runs import tasks
from troupeflow.state.content import content_with
from troupeflow.state.errors import Fault, TroupeflowError, UsageError, error_of
from troupeflow.state.graph_state import PROGRESS
from troupeflow.state.messages import dump_message
from troupeflow.state.usage import Usage, usage_metadata
from troupeflow.state.values import encode, plain, stored_as_text
from troupeflow.state.workspace import written_by

# The request stays in the thread's messages, and a person may have rejected it.
_STOPPED = "(This request was stopped before its end. I will not go on with it, unless you ask me again.)"


async def begin(outermost: Outermost, state: State, task: Task) -> NodeOutput:
    if state.get("task") is None and not state.get("messages"):
        raise UsageError("the graph was given no task", 'Pass {"task": …} or {"messages": […]}.')
    task_given, messages = state.get("task"), state.get("messages") or []
    if isinstance(task_given, str) and not task_given and messages:
        raise UsageError("the state's `task` is empty", "To have the user's last message answered, leave it None.")
    creation = tasks.creation_record(messages if task_given is None else task_given)
    said = [] if task_given is None else tasks.as_turn(task_given)
    if said and outermost.is_subgraph:  # A host's messages are for its own nodes to keep.
        creation |= _conversation_of_host(messages, said)
        said = []
    elif said and messages:
        whole = tasks.creation_record([*messages, *said])
        creation |= {part: whole[part] for part in ("conversation", "senders")}
    if state[PROGRESS]["was_stopped"] and [it["type"] for it in creation["conversation"][-1:]] == ["human"]:
        creation["conversation"].append(dump_message(AIMessage(_STOPPED)))
    creation["remembered"] = remembered = state[PROGRESS]["remembered"]
    values = outermost.definition.schema.values_in(state)
    outermost.definition.schema.warn_of_fleeting(values, "the first step misses the value that you gave")
    unset = [key for key in state[PROGRESS]["unset"] if values.get(key) is None]
    initial = tasks.initial_record({key: it for key, it in values.items() if key not in unset}, strict=False)
    # As dicts, or LangGraph would stream them as if the graph had said them.
    added = convert_to_openai_messages(said)
    creation |= ignored_edits.at_the_start([*messages, *added], outermost.from_host)
    outermost.journal.add(creation | initial)
    outermost.open_run()
    # The task is cleared, or it would outrank the thread's next message.
    fresh = {"task": None, "output": None, "workspace": Overwrite({}), "run_id": state["run_id"]}
    progress = Overwrite({"begun": True, "remembered": remembered} | ({"unset": unset} if unset else {}))
    return NodeOutput(fresh | {PROGRESS: progress} | ({"messages": added} if added else {}))


def _conversation_of_host(messages: list[BaseMessage], task: list[BaseMessage]) -> Record:
    """For a host whose state has a task and messages. It may keep the task among them too."""
    asked = [message for message in messages if message.type == "human"]
    if not asked:
        messages = [*task, *messages]
    elif asked[-1].text != task[-1].text:
        if messages[-1] is asked[-1] and any(message.type == "ai" for message in messages):
            warnings.warn(
                "The workflow answers the state's `task`, and not the user's newest message. "
                "If that task is an earlier turn's, set it to None.",
                stacklevel=1,
            )
        messages = [*messages, *task]
    whole = tasks.creation_record(messages)
    return {part: whole[part] for part in ("conversation", "attachments", "since", "senders") if part in whole}


async def enter(outermost: Outermost, state: State, task: Task) -> NodeOutput:
    step, stored, outermost.had_failed = outermost.step, state.get(PROGRESS, {}), False
    if edited := outermost.take_edited_task(state):
        step.offered = edited
    await released_threads.take_answers(step.execution, state)
    await wrapper.prepare(step)
    await wrapper.start(step)
    progress = node_state.first_progress(step)
    if stored.get("begun") and "input" not in stored:
        return NodeOutput({"task": None, PROGRESS: progress})
    # The pattern starts again, and the journal gives each step that still stands.
    key_edits.warn_of_lost(step, has_nodes=True)
    schema, first = step.execution.schema, updates.initial_state(step.execution)
    written = {key for record in step.journal.ledger.records for key, *_ in written_by(record)}
    reset = schema.restoring(written & schema.values_in(state).keys(), first, state)
    key_edits.note_reset(step, reset)
    progress |= {"replaying": True, "unset": sorted({*stored.get("unset", ()), *(written - first.keys())})}
    return NodeOutput({"task": None, "workspace": Overwrite({}), PROGRESS: Overwrite(progress), **reset})


async def skip(outermost: Outermost, state: State, task: Task) -> NodeOutput:
    return NodeOutput(goto=FINISH)


async def finish(outermost: Outermost, state: State, task: Task) -> NodeOutput:
    """Where it leads is kept in the state too, for the edge that `update_state` follows."""
    output = await _finish(outermost, state, task)
    output.update[PROGRESS] = output.update.get(PROGRESS, {}) | {"goto": output.goto or END}
    return output


async def _finish(outermost: Outermost, state: State, task: Task) -> NodeOutput:
    step, stored = outermost.step, state.get(PROGRESS, {})
    if "input" not in stored or (stored.get("halted") and "failure" not in stored):
        return NodeOutput(goto=ENTER)
    if outermost.had_failed and outermost.definition.can_go_back and ("failure" in stored or not task.is_new):
        return NodeOutput(goto=ENTER)  # That failure was dealt with, before a crash or an `update_state`.
    try:
        if "failure" in stored:
            raise error_of(Fault(**stored["failure"]), outermost.error)
        result = await _finished(step, node_state.result_of(step, outermost.wiring, state), task)
    except Exception as error:
        if not outermost.definition.can_go_back:
            raise
        goto = await _recover(outermost, error)
        undone = state.get("workspace", {}).keys() - step.journal.ledger.entries.keys()
        # The thread's next turn starts from these keys.
        reset, progress = key_edits.without_undone(step, state) if goto == PAUSE else ({}, {})
        return NodeOutput({"workspace": dict.fromkeys(undone), PROGRESS: progress, **reset}, goto=goto)
    await outcomes.close_execution(step.execution, result)
    written = updates.updates_of(step.execution, [step.path])
    return NodeOutput(_answer(step, result, state, outermost.is_subgraph), step.execution.schema.merged(state, written))


async def fail(outermost: Outermost, state: State, task: Task) -> NodeOutput:
    """The undone entries have left the state by now, so a resume from here does those steps again."""
    if outermost.journal.ledger.status == "failed":
        raise outermost.run_failed() from outermost.error
    return NodeOutput(goto=ENTER)


async def _finished(step: Step, result: Result, task: Task) -> Result:
    """A result that awaits approval has passed its check already."""
    is_drafted = not task.is_new and step.trace.standing == "draft"
    if is_drafted and (step.trace.entry or {}).get("value") == result.data and (known := await wrapper.recall(step)):
        return known
    return await wrapper.finish(step, result)


async def _recover(outermost: Outermost, error: Exception) -> str:
    try:
        await wrapper.recover(outermost.step, error)
    except TroupeflowError as failure:
        outermost.error = failure
        await outcomes.close_execution(outermost.step.execution, failure)
        return PAUSE
    return ENTER


def _edited_request(step: Step, state: State) -> list[BaseMessage]:
    """Later turns must not be sent what a person has replaced."""
    creation = step.journal.ledger.creation
    if step.run_task == (first := creation.get("first_task", creation["task"])):
        return []
    last = [it for it in state["messages"] if it.type == "human"][-1:]  # A person may have replaced it too.
    asked = [it for it in last if it.text == stored_as_text(first)]
    content = content_with(text_of(step.run_task), creation["attachments"])
    return [it.model_copy(update={"content": content}) for it in asked]


def _answer(step: Step, result: Result, state: State, is_subgraph: bool) -> dict[str, Any]:
    usage = usage_metadata(Usage(**step.journal.ledger.ending["usage"]))
    output, reply = plain(result.data), AIMessage(text_of(result.data), usage_metadata=usage)
    # LangGraph streams a message of one id once. Some servers give every reply the same id.
    streamed = step.execution.reply_ids.get(reply.text.strip())
    reply.id = str(uuid.uuid4()) if streamed in (None, *(it.id for it in state["messages"])) else streamed
    billing.note_reply_in_outer_run(reply)
    kept: dict[str, Any] = {"remembered": step.journal.ledger.remembered()}
    writers = updates.writers_in(step.path, step.trace.entry or {})
    if unset := state[PROGRESS].get("unset"):  # A `None` that a step has written since is a value.
        kept["unset"] = sorted(set(unset) - {key for key, _ in updates.updates_of(step.execution, writers)})
    if not is_subgraph:
        step.execution.schema.warn_of_fleeting(state, "the output lacks the last step's value")
        return {"output": output, "messages": [*_edited_request(step, state), reply], PROGRESS: kept}
    # As a node of another graph it gives back only what it wrote, or an appending reducer there would double it.
    made = updates.updates_of(step.execution, writers)
    written = [[key, encode(value.value if isinstance(value, Overwrite) else value)] for key, value in made]
    step.execution.schema.warn_of_fleeting(dict(made).keys() - state.keys(), "your graph gets an old value")
    kept["as_node"] = [step.journal.ledger.creation.get("initial", {}), written]
    kept |= {} if result.data == output else {"typed_output": result.data}
    return {"output": output, "messages": [reply], PROGRESS: kept}
