"""LangGraph's `interrupt()` inside a function, a tool or a member graph, as a question of the run.

The call gets what LangGraph would give a node of its own: the answers so far, and a checkpointer for its subgraphs.
Both come from the step's journal, so they work alike in a `Run` and under `compile()`.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from troupeflow.engine import approval
from troupeflow.engine.billing import Bill, billed_to
from troupeflow.engine.budget import BudgetSpent
from troupeflow.engine.step import Step, storable
from troupeflow.journal.step_saver import StepSaver
from troupeflow.state import config_keys as keys
from troupeflow.state.errors import StepError, Unworkable
from troupeflow.state.values import restore


@contextlib.contextmanager
def asking(step: Step, slot: str = "", *, tool: str | None = None, is_graph: bool = False) -> Iterator[Bill]:
    """Around a call of the user's code: it may ask, and what it spends is the step's. `slot` names the call.

    With `is_graph`, the call also goes on from its last checkpoint after the budget has stopped it.
    """
    call = _Call(step, slot, tool)
    token = var_child_runnable_config.set(call.config(var_child_runnable_config.get() or {}))
    try:
        with billed_to(step) as bill:
            yield bill
    except BudgetSpent:
        if is_graph:
            with contextlib.suppress(StepError):
                call.save({})
        raise
    except StepError as error:
        if isinstance(error.__cause__, GraphInterrupt):
            call.ask(error.__cause__.args[0])
        raise
    finally:
        var_child_runnable_config.reset(token)
    if call.has_asked():
        cause = "it caught the exception with which interrupt() pauses the run, so nobody was asked"
        raise Unworkable(cause, "Call interrupt() outside the `try`, or raise GraphInterrupt again.", fatal=True)


class _Call:
    def __init__(self, step: Step, slot: str, tool: str | None) -> None:
        self._step, self._slot, self._tool = step, f"{slot} interrupts", tool
        self._saved = step.trace.calls.get(self._slot, {})
        self._saver = StepSaver(self._saved.get("checkpoints"))
        self._namespace = self._saved.get("namespace")
        self._calls_made = itertools.count()
        slots = (f"{self._slot} {number}" for number in itertools.count())
        own = list(itertools.takewhile(bool, (approval.question_in(step, each) for each in slots)))
        self._answers = self._values([name for name in own if name])
        inner = {name: approval.question_in(step, each) for name, each in self._saved.get("asked", {}).items()}
        asked = {name: question for name, question in inner.items() if question}
        self._answers_inside = dict(zip(asked, self._values(list(asked.values())), strict=True))

    def config(self, around: RunnableConfig) -> RunnableConfig:
        node = around.get("configurable", {})
        if keys.SCRATCHPAD not in node:
            return around

        def send(writes: Sequence[tuple[str, Any]]) -> None:
            node[keys.SEND]([write for write in writes if write[0] != RESUME])

        # Its tasks' ids are made from the namespace, which a `Run` makes anew each time that it is driven.
        self._namespace = self._namespace or node["checkpoint_ns"]
        scratchpad = dataclasses.replace(
            node[keys.SCRATCHPAD],
            resume=self._answers,
            get_null_resume=lambda consume=False: None,
            interrupt_counter=self._calls_made.__next__,
            subgraph_counter=itertools.count().__next__,
        )
        own = {
            "checkpoint_ns": self._namespace,
            keys.SCRATCHPAD: scratchpad,
            keys.SEND: send,
            keys.CHECKPOINTER: self._saver,
            keys.RESUMING: bool(self._saved),
            keys.RESUME_MAP: self._answers_inside or None,
            keys.REPLAY_STATE: None,
        }
        return {**around, "configurable": node | own}

    def has_asked(self) -> bool:
        """Whether the call itself, and not a subgraph, has reached an `interrupt()` with no answer. Ask only once."""
        return next(self._calls_made) > len(self._answers)

    def ask(self, interrupts: Sequence[Interrupt[Any]]) -> None:
        """Raises the pause."""
        if not interrupts:
            cause = "a graph inside it stopped at a breakpoint, which nobody can pass"
            raise Unworkable(cause, "Call interrupt() there, or compile it without breakpoints.", fatal=True)
        if self.has_asked():
            slots, inner = [f"{self._slot} {len(self._answers)}"], {}
        else:
            inner = {it.id: f"{self._slot} {self._saved.get('stops', 0)} {it.id}" for it in interrupts}
            slots = list(inner.values())
        asked = {slot: (storable(it.value), it.response_schema) for slot, it in zip(slots, interrupts, strict=False)}
        self.save(inner)
        questions = [
            approval.put_question(self._step, slot, "input", data, tool=self._tool, json_schema=schema)
            for slot, (data, schema) in asked.items()
        ]
        approval.answers_to(self._step, questions)

    def save(self, asked: dict[str, str]) -> None:
        if checkpoints := self._saver.dump():
            place = {"call": self._slot, "namespace": self._namespace, "stops": self._saved.get("stops", 0) + 1}
            self._step.record("graphs_stopped", **place, checkpoints=checkpoints, asked=asked)

    def _values(self, questions: list[str]) -> list[Any]:
        answers = approval.answers_to(self._step, questions)
        return [restore(approval.unless_rejected(answer)["value"]) for answer in answers]
