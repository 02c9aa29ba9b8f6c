"""LangGraph's `interrupt()` inside a function, a tool or a member graph, as a question of the run.

The call gets what LangGraph would give a node of its own: the answers so far, and a checkpointer for its subgraphs.
Both come from the step's journal, so they work alike in a `Run` and under `compile()`.
"""

import contextlib
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from troupeflow.engine import approval
from troupeflow.engine.billing import Bill, billed_to
from troupeflow.engine.budget import BudgetSpent
from troupeflow.engine.channels import Channels
from troupeflow.engine.outages import comes_from_outage, stopped_an_agents_model
from troupeflow.engine.step import Step, storable
from troupeflow.engine.user_config import for_user_code
from troupeflow.journal.step_saver import StepSaver
from troupeflow.state import config_keys as keys
from troupeflow.state.errors import StepError, Unworkable
from troupeflow.state.values import fingerprint, restore


@contextlib.contextmanager
def asking(step: Step, slot: str = "", *, tool: str | None = None, is_graph: bool = False) -> Iterator[Bill]:
    """Around a call of the user's code: it may ask, and what it spends is the step's. `slot` names the call.

    With `is_graph`, the call also goes on from its last checkpoint after the budget's limit, and after some outages.
    """
    call = _Call(step, slot, tool)
    token = var_child_runnable_config.set(call.config(for_user_code(var_child_runnable_config.get() or {})))
    try:
        with billed_to(step) as bill:
            yield bill
    except BudgetSpent:
        if is_graph:
            call.save_if_possible()
        raise
    except StepError as error:
        if isinstance(error.__cause__, GraphInterrupt):
            call.ask(error.__cause__.args[0], is_graph)
        elif tool is None and not error.fatal and call.has_an_answered_graph():
            call.after_failure(error, is_graph)
        elif is_graph and stopped_an_agents_model(error):
            call.save_if_possible()
        raise
    finally:
        var_child_runnable_config.reset(token)
    call.warn_of_forgetting()
    if call.has_asked():
        cause = "it caught the exception with which interrupt() pauses the run, so nobody was asked"
        raise Unworkable(cause, "Call interrupt() outside the `try`, or raise GraphInterrupt again.", fatal=True)
    if call.channels:
        call.channels.close()


class _Call:
    def __init__(self, step: Step, slot: str, tool: str | None) -> None:
        self._step, self._slot, self._tool = step, f"{slot} interrupts", tool
        self._saved = step.trace.calls.get(self._slot, {})
        self._saver = StepSaver(self._saved.get("checkpoints"))
        self._namespace = self._saved.get("namespace")
        self._calls_made = itertools.count()
        self._tasks: list[str] = []
        self.channels: Channels | None = None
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

        # Its tasks' ids are made from the namespace, which a `Run` makes anew each time that it is driven.
        self._namespace = self._namespace or node["checkpoint_ns"]
        scratchpad = dataclasses.replace(
            node[keys.SCRATCHPAD],
            resume=self._answers,
            get_null_resume=lambda consume=False: None,
            interrupt_counter=self._calls_made.__next__,
            subgraph_counter=itertools.count().__next__,
        )
        self.channels = Channels(self._step, node)
        own = {
            "checkpoint_ns": self._namespace,
            keys.SCRATCHPAD: scratchpad,
            keys.SEND: self.channels.send,
            keys.READ: self.channels,
            keys.CALL: functools.partial(self._start_task, self.channels.start_task),
            keys.CHECKPOINTER: self._saver,
            keys.RESUMING: bool(self._saved),
            keys.RESUME_MAP: self._answers_inside or None,
            keys.REPLAY_STATE: None,
        }
        return {**around, "configurable": node | own}

    def _start_task(self, start: Any, task: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """LangGraph knows a `@task` by its name and its position in the node.

        A resume skips the node's recorded calls, which moves the positions. So each task needs a name of its own, or it
        would be given another's result.
        """
        if self._has_own_node():
            return start(task, *arguments, **options)
        self._tasks.append(name := getattr(task, "__name__", "task"))
        if self._step.execution.compiled:
            task = functools.wraps(task)(functools.partial(task))
            place = [self._step.path, self._step.trace.attempt, self._slot, len(self._tasks)]
            task.__name__ = f"{name}#{fingerprint(place)[:8]}"
        return start(task, *arguments, **options)

    def _has_own_node(self) -> bool:
        return self._step.execution.compiled and self._step.is_node and self._tool is None

    def warn_of_forgetting(self) -> None:
        """`checkpointer=True` shows in a namespace with no task's id, which a graph means to find again."""
        if any(":" not in namespace for namespace in self._saver.namespaces):
            warnings.warn(
                f"a graph in step '{self._step.path}' has checkpointer=True, but starts empty at each call. "
                "Keep what it must remember in the store.",
                stacklevel=1,
            )

    def has_asked(self) -> bool:
        """Whether the call itself, and not a subgraph, has reached an `interrupt()` with no answer. Ask only once."""
        return next(self._calls_made) > len(self._answers)

    def ask(self, interrupts: Sequence[Interrupt[Any]], is_graph: bool) -> None:
        """Raises the pause."""
        if not interrupts:
            cause = "a graph inside it stopped at a breakpoint, which nobody can pass"
            raise Unworkable(cause, "Call interrupt() there, or compile it without breakpoints.", fatal=True)
        if self.has_asked():
            slots, inner = [f"{self._slot} {len(self._answers)}"], {}
        else:
            self._warn_of_lost_answer(is_graph)
            inner = {it.id: f"{self._slot} {self._saved.get('stops', 0)} {it.id}" for it in interrupts}
            slots = list(inner.values())
        asked = {slot: (storable(it.value), it.response_schema) for slot, it in zip(slots, interrupts, strict=False)}
        self.save(inner)
        if self._tasks:
            warnings.warn(
                f"the task '{self._tasks[0]}' in step '{self._step.path}' may run again after its interrupt(). "
                "Make it a step or a tool of its own.",
                stacklevel=1,
            )
        questions = [
            approval.put_question(self._step, slot, "input", data, tool=self._tool, json_schema=schema)
            for slot, (data, schema) in asked.items()
        ]
        approval.answers_to(self._step, questions)

    def _warn_of_lost_answer(self, is_graph: bool) -> None:
        """Not at its first stop, since it may only wait for something outside, and need no answer."""
        is_lost = not self._saver.namespaces and (is_graph or not self._step.execution.compiled)
        if is_lost and self._has_a_question(f"{self._slot} 0 "):
            warnings.warn(
                f"step '{self._step.path}' asks again, since no answer can reach an interrupt() in a @task, a remote "
                "graph or a graph with checkpointer=False. Call interrupt() in the step's own function.",
                stacklevel=1,
            )

    def save(self, asked: dict[str, str]) -> None:
        if checkpoints := self._saver.dump():
            place = {"call": self._slot, "namespace": self._namespace, "stops": self._saved.get("stops", 0) + 1}
            self._step.record("graphs_stopped", **place, checkpoints=checkpoints, asked=asked)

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
                "graph again, so what that did may happen twice.",
                stacklevel=1,
            )

    def _values(self, questions: list[str]) -> list[Any]:
        answers = approval.answers_to(self._step, questions)
        return [restore(approval.unless_rejected(answer)["value"]) for answer in answers]
