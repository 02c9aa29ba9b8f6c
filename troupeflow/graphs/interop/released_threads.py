"""Threads of format 1, whose state had no progress, and whose journal was a run in a thread of its own.

Whichever node such a thread stopped at, it leads to @enter. The journal moves into the thread, and is replayed once.
"""

from typing import Annotated, Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command, interrupt

from troupeflow.engine import approval
from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import Member
from troupeflow.graphs.interop.interrupts import shown
from troupeflow.graphs.node_state import State
from troupeflow.graphs.wiring import ENTER, FINISH, Wiring
from troupeflow.journal.journal import Journal
from troupeflow.journal.opening import aopen_store
from troupeflow.journal.packing import Record
from troupeflow.journal.saver import StoreSaver
from troupeflow.journal.thread_journal import ThreadJournal
from troupeflow.state.errors import UsageError
from troupeflow.state.graph_state import PROGRESS

_ANSWERS = "troupeflow_answers"
KEYS = {_ANSWERS: Annotated[dict[str, Any], lambda old, new: old | new]}


def former_nodes(flow: Member, wiring: Wiring) -> list[str]:
    return ["execute"] if flow.kind == "pipeline" and "execute" not in wiring.nodes else []


def breakpoints(flow: Member, wiring: Wiring, options: dict[str, Any]) -> dict[str, Any]:
    """A breakpoint at a `Pipeline`'s former `execute` stops before its first steps, or after its last."""
    before, after = (options.get(name) or () for name in ("interrupt_before", "interrupt_after"))
    if not former_nodes(flow, wiring) or "*" in (before, after) or "execute" not in (*before, *after):
        return options
    stops = [*map(wiring.id_of, wiring.entries)] * ("execute" in before) + [FINISH] * ("execute" in after)
    return options | {"interrupt_before": [*before, *stops]}


def is_question(state: State) -> bool:
    return "kind" in state and PROGRESS not in state


async def answer(flow: Member, question: Record) -> Command[Any]:
    """Each open question was a task of the node @pause."""
    refusal = None
    while True:
        try:
            given = await approval.checked_answer(flow, question, interrupt(shown(question, refusal)))
        except UsageError as error:
            refusal = str(error)
        else:
            return Command(update={_ANSWERS: {question["id"]: dict(given)}}, goto=ENTER)


async def move_journal(saver: BaseCheckpointSaver[Any], journal: ThreadJournal) -> None:
    store = await aopen_store(saver.store if isinstance(saver, StoreSaver) else saver)
    for record in (await Journal.open(store, journal.head.run_id)).ledger.records:
        journal.add(record)


async def take_answers(execution: ExecutionContext, state: State) -> None:
    if "begun" not in state.get(PROGRESS, {}):
        waiting = {question["id"] for question in execution.journal.ledger.pending()}
        answers = {name: it for name, it in state.get(_ANSWERS, {}).items() if name in waiting}
        await approval.record_answers(execution, answers)
