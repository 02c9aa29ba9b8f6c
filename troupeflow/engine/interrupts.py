"""LangGraph's `interrupt()` inside a function, a tool, a task or a member graph, as a question of the run.

The call gets what LangGraph would give a node of its own: the answers so far, and a checkpointer for its subgraphs.
Both come from the step's journal, so they work alike in a `Run` and under `compile()`.
"""

import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.serde.types import RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from troupeflow.engine import approval, tasks
from troupeflow.engine.billing import Bill, billed_to
from troupeflow.engine.budget import BudgetSpent
from troupeflow.engine.channels import Channels
from troupeflow.engine.execution import GraphPaused
from troupeflow.engine.outages import comes_from_outage, stopped_an_agents_model
from troupeflow.engine.step import Step, storable
from troupeflow.engine.user_config import for_user_code
from troupeflow.journal.step_saver import StepSaver
from troupeflow.state import config_keys as keys
from troupeflow.state.errors import StepError, Unworkable
from troupeflow.state.scoped import scoped
from troupeflow.state.values import restore


@contextlib.contextmanager
def asking(step: Step, slot: str = "", *, tool: str | None = None, is_graph: bool = False) -> Iterator[Bill]:
    """Around a call of the user's code: it may ask, and what it spends is the step's. `slot` names the call.

    With `is_graph`, the call also goes on from its last checkpoint after the budget's limit, and after some outages.
    """
    call = _Call(step, slot, tool)
    config = call.config(for_user_code(var_child_runnable_config.get() or {}))
    try:
        with scoped(var_child_runnable_config, config), scoped(tasks.current, (call.tasks, "")), billed_to(step) as it:
            yield it
    except BudgetSpent:
        if is_graph:
            call.save_if_possible()
        raise
    except StepError as error:
        if isinstance(stop := error.__cause__, GraphInterrupt | GraphPaused):
            call.ask(({} if isinstance(stop, GraphPaused) else {"": stop.args[0]}) | call.tasks.stopped)
        elif tool is None and not error.fatal and call.has_an_answered_graph():
            call.after_failure(error, is_graph)
        elif is_graph and stopped_an_agents_model(error):
            call.save_if_possible()
        raise
    finally:
        call.tasks.close()
    call.warn_of_forgetting()
    if call.tasks.stopped or call.has_swallowed():
        cause = "it caught the exception with which interrupt() pauses the run, so nobody was asked"
        raise Unworkable(cause, "Call interrupt() outside the `try`, or raise GraphBubbleUp again.", fatal=True)
    if call.channels:
        call.channels.close()


class _Call:
    def __init__(self, step: Step, slot: str, tool: str | None) -> None:
        self._step, self._slot, self._tool = step, f"{slot} interrupts", tool
        self._saved = step.trace.calls.get(self._slot, {})
        self._saver = StepSaver(self._saved.get("checkpoints"))
        self._namespace = self._saved.get("namespace")
        self._calls_made: dict[str, Iterator[int]] = {}
        """Of `interrupt()`, by the place of the task. That of the call itself is empty."""
        self.tasks = tasks.Tasks(step, self._slot, self._as_node, self._saved.get("askers", {}))
        self.channels: Channels | None = None
        self._answers = {place: self._answers_at(place) for place in ["", *self.tasks.askers]}
        inner = {name: approval.question_in(step, each) for name, each in self._saved.get("asked", {}).items()}
        asked = {name: question for name, question in inner.items() if question}
        self._answers_inside = dict(zip(asked, self._values(list(asked.values())), strict=True))

    def config(self, around: RunnableConfig) -> RunnableConfig:
        node = around.get("configurable", {})
        if keys.SCRATCHPAD not in node:
            return around

        # Its tasks' ids are made from the namespace, which a `Run` makes anew each time that it is driven.
        self._namespace = self._namespace or node["checkpoint_ns"]
        self.tasks.are_stored = self._step.execution.compiled and bool(node.get(keys.CHECKPOINTER))
        self.tasks.ask_by_themselves = self.tasks.are_stored and self._answers_an_old_task(node)
        if self.tasks.are_stored and self._step.is_node and self._tool is None:
            # A retry shares the node with earlier attempts. One that an earlier release paused goes on as it began.
            retry = f"tasks of attempt {self._step.trace.attempt}"
            if self._step.trace.attempt > 1 and not (self._answers[""] or self._saved):
                self._step.decide(retry, True)
            self.tasks.has_own_node = not self._step.decided(retry)
        self.channels = channels = Channels(self._step, node)
        start = node[keys.CALL] if self.tasks.has_own_node else channels.start_task
        node = node | {keys.SEND: channels.send, keys.READ: channels, keys.CALL: start}
        return {**around, "configurable": node | self._as_node(node, "")}

    def _answers_an_old_task(self, node: dict[str, Any]) -> bool:
        """An earlier release saved nothing of a task that asked, and filed its question under LangGraph's id."""
        answered = node.get(keys.RESUME_MAP) or ()
        return not self._saved and any(self._has_a_question(f"{self._slot} 0 {name}") for name in answered)

    def _as_node(self, node: dict[str, Any], place: str) -> dict[str, Any]:
        """What the call, or its task at `place`, has of its own in the config."""
        self._calls_made[place], send = itertools.count(), node[keys.SEND]

        def send_without_answers(writes: Sequence[tuple[str, Any]]) -> None:
            """The journal keeps those."""
            if others := [write for write in writes if write[0] != RESUME]:
                if not self.tasks.has_own_node:
                    tasks.note_write()
                send(others)

        scratchpad = dataclasses.replace(
            node[keys.SCRATCHPAD],
            resume=self._answers.get(place, []),
            get_null_resume=lambda consume=False: None,
            interrupt_counter=self._calls_made[place].__next__,
            subgraph_counter=node[keys.SCRATCHPAD].subgraph_counter if place else itertools.count().__next__,
        )
        own = {
            keys.SCRATCHPAD: scratchpad,
            keys.SEND: send_without_answers,
            keys.CALL: self.tasks.starter(node[keys.CALL], place),
            keys.RESUME_MAP: self._answers_inside or None,
        }
        if self.tasks.is_kept_by_langgraph(place):  # So are its graphs, which then outlast a failure too.
            return own
        saving = {keys.CHECKPOINTER: self._saver, keys.RESUMING: bool(self._saved), keys.REPLAY_STATE: None}
        return own | saving | {"checkpoint_ns": f"{self._namespace}{place}"}

    def warn_of_forgetting(self) -> None:
        """`checkpointer=True` shows in a namespace with no task's id, which a graph means to find again."""
        if any(":" not in namespace for namespace in self._saver.namespaces):
            warnings.warn(
                f"a graph in step '{self._step.path}' has checkpointer=True, but starts empty at each call. "
                "Keep what it must remember in the store.",
                stacklevel=1,
            )

    def has_swallowed(self) -> bool:
        return any(map(self._has_asked, list(self._calls_made)))

    def _has_asked(self, place: str) -> bool:
        """Whether its own code, and not a subgraph, has reached an `interrupt()` with no answer. Ask only once."""
        return next(self._calls_made[place]) > len(self._answers.get(place, ()))

    def ask(self, stopped: dict[str, Sequence[Interrupt[Any]]]) -> None:
        """Raises the pause. `stopped` holds the interrupts by place."""
        if not all(stopped.values()):
            cause = "a graph inside it stopped at a breakpoint, which nobody can pass"
            raise Unworkable(cause, "Call interrupt() there, or compile it without breakpoints.", fatal=True)
        slots, inner = dict[str, Interrupt[Any]](), dict[str, str]()
        for place in filter(stopped.__contains__, ["", *self.tasks.started]):
            answers = self._answers.setdefault(place, [])
            if self._has_asked(place):
                slots[f"{self._slot}{place} {len(answers)}"] = stopped[place][0]
            else:
                self._warn_of_lost_answer(place)
                inner |= {it.id: f"{self._slot} {self._saved.get('stops', 0)} {it.id}" for it in stopped[place]}
                slots |= {inner[it.id]: it for it in stopped[place]}
        asked = {slot: (storable(it.value), it.response_schema) for slot, it in slots.items()}
        self.save(inner)
        self.tasks.warn_of_repeats()
        questions = [
            approval.put_question(self._step, slot, "input", data, tool=self._tool, json_schema=schema)
            for slot, (data, schema) in asked.items()
        ]
        approval.answers_to(self._step, questions)

    def _warn_of_lost_answer(self, place: str) -> None:
        """Not at its first stop, since it may only wait for something outside, and need no answer."""
        is_a_task = self.tasks.ask_by_themselves and self.tasks.started
        has_checkpoints = self._saver.namespaces or is_a_task or self.tasks.is_kept_by_langgraph(place)
        if not has_checkpoints and self._has_a_question(f"{self._slot} 0 "):
            warnings.warn(
                f"step '{self._step.path}' asks again, since no answer can reach an interrupt() in a remote graph or "
                "a graph with checkpointer=False. Call interrupt() in the step's own function.",
                stacklevel=1,
            )

    def save(self, asked: dict[str, str]) -> None:
        kept = {"askers": dict(self.tasks.askers)} if self.tasks.askers else {}
        if (checkpoints := self._saver.dump()) or kept:
            place = {"call": self._slot, "namespace": self._namespace, "stops": self._saved.get("stops", 0) + 1}
            self._step.record("graphs_stopped", **place, checkpoints=checkpoints, asked=asked, **kept)

    def save_if_possible(self) -> None:
        with contextlib.suppress(StepError):
            self.save({})

    def has_an_answered_graph(self) -> bool:
        return bool(self._saved) and self._has_a_question(self._slot)

    def _has_a_question(self, slot: str) -> bool:
        questions = self._step.journal.ledger.questions.values()
        return any(it["step"] == self._step.path and it.get("slot", "").startswith(slot) for it in questions)

    def after_failure(self, error: StepError, is_graph: bool) -> None:
        """What follows an answer is often the very effect that was asked about, and must not quietly happen twice."""
        if is_graph and comes_from_outage(error):  # A function may call its graph with another input next time.
            self.save_if_possible()
            error.passing = True
            error.remedy = (
                "A resume goes on from the node that failed. To be asked again, fork with `rerun`, or start anew."
            )
        else:
            warnings.warn(
                f"step '{self._step.path}' failed after its question was answered. A retry or a resume starts its "
                "graph or its tasks again, so what they did may happen twice.",
                stacklevel=1,
            )

    def _answers_at(self, place: str) -> list[Any]:
        slots = (f"{self._slot}{place} {number}" for number in itertools.count())
        asked = itertools.takewhile(bool, (approval.question_in(self._step, each) for each in slots))
        return self._values([name for name in asked if name])

    def _values(self, questions: list[str]) -> list[Any]:
        answers = approval.answers_to(self._step, questions)
        return [restore(approval.unless_rejected(answer)["value"]) for answer in answers]
