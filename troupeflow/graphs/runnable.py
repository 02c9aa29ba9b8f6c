"""A LangChain runnable or a compiled LangGraph graph as a member."""

import re
import warnings
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.channels import BaseChannel
from langgraph.config import get_config
from langgraph.errors import InvalidUpdateError
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import BaseModel

from troupeflow.engine import user_config
from troupeflow.engine.abandoned import call_in_step
from troupeflow.engine.interrupts import asking
from troupeflow.engine.member import Member, Settings, with_all_inside
from troupeflow.engine.step import Result, Step
from troupeflow.graphs.sync_middleware import needs_invoke
from troupeflow.graphs.workflow import Workflow
from troupeflow.nodes.agent.outcomes import says_nothing
from troupeflow.nodes.prompts import (
    earlier_conversation,
    request_text,
    section,
    state_sections,
    text_of,
    with_attachments,
)
from troupeflow.runs.tasks import as_messages, as_turn
from troupeflow.state import paths
from troupeflow.state.config_keys import RUNTIME
from troupeflow.state.errors import NothingFound, StepError, Unworkable, UsageError
from troupeflow.state.graph_state import PROGRESS
from troupeflow.state.text import shorten
from troupeflow.state.values import restore

_BOOKKEEPING = re.compile("write_todos|transfer_(?:back_)?to_")


class RunnableMember(Workflow):
    kind = "function"
    leaf = True

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        super().__init__(name=paths.safe_name(runnable.get_name()), description=getattr(runnable, "description", ""))
        self.runnable = runnable

    async def perform(self, step: Step) -> Any:
        return _text_if_message(await self._call(step, step.given.value))

    async def _call(self, step: Step, value: Any, **options: Any) -> Any:
        graph = self.runnable if isinstance(self.runnable, Pregel) else None
        invoke = self.runnable.invoke if graph and needs_invoke(graph) else self.runnable.ainvoke
        with asking(step, is_graph=graph is not None) as bill:
            await bill.reserve()
            try:
                return await call_in_step(step, invoke, [value, self._config(step)], options)
            except StepError as error:
                if isinstance(error.__cause__, NotImplementedError) and "awrap_" in str(error.__cause__):
                    remedy = "Write that middleware with `async def`, or call `invoke` in a function of your own."
                    raise Unworkable("an agent inside it has sync middleware", remedy, fatal=True) from error
                raise

    def _config(self, step: Step) -> RunnableConfig:
        config = get_config()
        thread = {"thread_id": f"{step.journal.head.run_id}/{step.path}"}
        return {**config, "configurable": thread | config["configurable"]}

    def settings(self) -> Settings:
        return {"code": self.runnable}


class GraphMember(RunnableMember):
    runnable: Pregel[Any, Any, Any, Any]
    gives_replies = True
    _how_to_share = "Call the graph in a function that reads context.state and calls context.update(…)."

    async def perform(self, step: Step) -> Any:
        value = restore(step.given.data)
        if "messages" not in self._keys or self._is_state(value, step.given.joined):
            self._warn_if_unread(step, value)
            is_state = isinstance(value, dict) or self._is_of_its_class(value)
            return _text_if_message(await self._call(step, value if is_state else step.given.value))
        sent = [*(earlier := earlier_conversation(step)), *self._request(step, value)]
        if earlier and self.runnable.checkpointer and any(key.startswith("thread_") for key in self.runnable.channels):
            warnings.warn(
                f"the graph in step '{step.path}' starts empty at each turn, so a `thread_limit` counts only this one.",
                stacklevel=1,
            )
        if isinstance(value, dict) and not step.given.joined and (known := sorted(self._keys & value.keys())):
            warnings.warn(
                f"the graph in step '{step.path}' gets its input as a message, and not as its key '{known[0]}', since "
                "the input has other keys too. To fill the key, pass only keys that the graph has.",
                stacklevel=1,
            )
        state = await self._call(step, {"messages": list(sent)}) or {}
        if step.grounded:
            _require_evidence(state, sent)
        if state.get("structured_response") is not None:
            return state["structured_response"]
        others = {key: value for key, value in state.items() if key != "messages"}
        if _has_reply(messages := state.get("messages", []), sent):
            _warn_if_no_answer(step, messages[-1], others)
            return _text_if_message(messages[-1])
        if not any(self._is_written(key, value) for key, value in others.items()):
            remedy = 'Have a node return {"messages": [reply]}, or write another key of its state.'
            raise Unworkable("the graph added no message and wrote nothing else", remedy)
        return others

    async def _call(self, step: Step, value: Any, **options: Any) -> Any:
        """Its keys are its own: what a graph has added to one cannot be told from its last state."""
        if both := [key for key in step.execution.schema.hints if key in self.runnable.channels]:
            warnings.warn(
                f"the graph in step '{step.path}' has the key '{both[0]}', but does not share it with the workflow's "
                f"state. {self._how_to_share}",
                stacklevel=1,
            )
        try:
            return await super()._call(step, value, **options)
        except StepError as error:
            if self._lacks_input(value, error.__cause__):
                error.remedy = self._how_to_fill
            raise

    def _warn_if_unread(self, step: Step, value: Any) -> None:
        given = vars(value) if isinstance(value, BaseModel) else value
        has_keys = isinstance(self.runnable, CompiledStateGraph) and self._keys - {"__root__"}
        if has_keys and isinstance(given, dict) and given and self._keys.isdisjoint(given):
            cause = f"the input of step '{step.path}' has none of the graph's keys, so the graph gets nothing"
            warnings.warn(f"{cause}. {self._how_to_fill}", stacklevel=1)

    def _lacks_input(self, value: Any, raised: BaseException | None) -> bool:
        if isinstance(value, dict):
            return isinstance(raised, KeyError) and any(key in raised.args for key in self._keys - value.keys())
        is_plain = isinstance(value, str | int | float | list) and isinstance(self.runnable, CompiledStateGraph)
        return is_plain and isinstance(raised, InvalidUpdateError) and "__root__" not in self._keys

    @property
    def _how_to_fill(self) -> str:
        return (
            f"Put a function before the graph that returns its input as a dict (keys: {', '.join(sorted(self._keys))})."
        )

    @cached_property
    def _keys(self) -> set[str]:
        """Those that it takes as input."""
        if isinstance(graph := self.runnable, CompiledStateGraph):
            return set(graph.builder.schemas[graph.builder.input_schema])
        return set(graph.channels)

    def _is_of_its_class(self, value: Any) -> bool:
        return isinstance(self.runnable, CompiledStateGraph) and type(value) is self.runnable.builder.input_schema

    def _is_state(self, value: Any, is_a_join: bool) -> bool:
        """Any other dict is a value to be told of, such as a join of two steps."""
        if not isinstance(value, dict):
            return self._is_of_its_class(value)
        has_messages = value.get("messages") == [] or as_messages(value.get("messages"))
        return value.keys() <= self._keys or bool(has_messages and not is_a_join)

    def _request(self, step: Step, value: Any) -> list[BaseMessage]:
        if step.task or step.advice or "input" not in step.shown:
            return [with_attachments(step, request_text(step))]
        state = [HumanMessage("\n\n".join(sections))] if (sections := state_sections(step)) else []
        return [*state, *(as_messages(value) or [with_attachments(step, text_of(step.given.data))])]

    def _is_written(self, key: str, value: Any) -> bool:
        """A key with a reducer has an empty value from the start."""
        channel = self.runnable.channels[key]
        return not (isinstance(channel, BaseChannel) and channel.is_available() and value == channel.get())

    def _config(self, step: Step) -> RunnableConfig:
        config, graph = super()._config(step), self.runnable
        # The lower one holds, since `create_agent` gives every agent a limit of 9,999.
        if limits := [it["recursion_limit"] for it in (config, graph.config or {}) if "recursion_limit" in it]:
            config["recursion_limit"] = min(limits)
        if graph.store is not None:
            config["configurable"][RUNTIME] = config["configurable"][RUNTIME].override(store=graph.store)
        return config


class CompiledMember(GraphMember):
    """One of our own workflows, compiled. Its task and its output keep their types."""

    _how_to_share = "Make the workflow itself the member, without compile()."

    def __init__(self, runnable: Runnable[Any, Any], flow: Member) -> None:
        super().__init__(runnable)
        self._hides_the_task = any("task" not in it.rules.sees for it in with_all_inside(flow))

    async def perform(self, step: Step) -> Any:
        self._check_rules_around(step)
        value = step.given.value
        if (
            isinstance(value, dict)
            and value.keys() <= self.runnable.channels.keys()
            and value.keys() & {"task", "messages"}
        ):
            return await self._call(step, value, output_keys=self.runnable.output_channels)
        if value is None:
            cause = f"the input of step '{step.path}' is None, which a compiled graph cannot take as its task"
            warnings.warn(f"{cause}. It gets the text 'null'. To pass None, leave out compile().", stacklevel=1)
            value = "null"
        *before, task = as_turn(value)
        given = {"messages": [*earlier_conversation(step), *before, *_with_extras(step, task)]}
        given |= {} if isinstance(value, str) else {"task": value}  # Text may be empty, if attachments come with it.
        state = await self._call(step, given, output_keys=["output", PROGRESS])
        return Result(state[PROGRESS].get("typed_output", state.get("output")))

    def _config(self, step: Step) -> RunnableConfig:
        config = super()._config(step)
        config["configurable"][user_config.TOLD] = self._told(step)
        has_own_limit = (self.runnable.config or {}).get("recursion_limit") != user_config.NO_RECURSION_LIMIT
        return config if has_own_limit else user_config.unlimited(config)

    def _told(self, step: Step) -> dict[str, Any]:
        """The graph knows its input as the task, so it is told what its step is a part of."""
        whole = step.task and "task" in step.shown and not self._hides_the_task and step.run_task != step.given.data
        task = f"{step.task}\n{section('part_of', text_of(step.run_task))}" if whole else step.task
        return {
            "task": task,
            "lessons": step.advice,
            "grounded": step.grounded,
            "asks_about_plans": step.asks_about_plans,
        }

    def _check_rules_around(self, step: Step) -> None:
        if "input" not in step.shown:
            cause = "`sees` leaves out its input, which a compiled workflow takes as its task"
            raise UsageError(cause, self._how_to_share, fatal=True)
        if state_sections(step):
            warnings.warn(f"`reads` does not reach into step '{step.path}'. {self._how_to_share}", stacklevel=1)


def _with_extras(step: Step, task: BaseMessage) -> list[BaseMessage]:
    """The attachments, and what a host's other nodes have said. The task's own text must stay as it is."""
    extras = with_attachments(step, "")
    attachments = [] if isinstance(extras.content, str) else extras.content[1:]
    asked = HumanMessage([{"type": "text", "text": task.text}, *attachments]) if attachments else task
    return [asked, AIMessage(extras.text.strip())] if extras.text else [asked]


def _require_evidence(state: dict[str, Any], sent: list[BaseMessage]) -> None:
    """As for an `Agent`: in a plan, an answer after only failed or empty calls is made up."""
    messages = state.get("messages") or []
    if [getattr(it, "content", None) for it in messages[: len(sent)]] != [it.content for it in sent]:
        return  # It has trimmed or summed up its messages, so some results are gone.
    added = messages[len(sent) : None if state.get("structured_response") is None else -1]
    results = [it for it in added if isinstance(it, ToolMessage) and not _BOOKKEEPING.match(it.name or "")]
    if results and all(it.status == "error" or says_nothing(str(it.content)) for it in results):
        tried = "; ".join(f"{it.name}: {shorten(it.text, 240) or '(no results)'}" for it in results[-5:])
        raise NothingFound(f"each of its tool calls failed or came back empty. {tried}")


def _has_reply(messages: list[Any], sent: list[BaseMessage]) -> bool:
    """The graph may have removed messages, or put a summary before the request."""

    def requests_in(said: list[Any]) -> int:
        return sum(isinstance(it, HumanMessage) and it.content == sent[-1].content for it in said)

    return bool(messages) and (not requests_in(messages[-1:]) or requests_in(messages) > requests_in(sent))


def _warn_if_no_answer(step: Step, last: Any, others: dict[str, Any]) -> None:
    """Two common ways to get a structured answer leave it outside the last message's text."""
    if isinstance(last, AIMessage) and last.tool_calls and not last.text.strip():
        cause = f"a call of '{last.tool_calls[0]['name']}' and no text, so its value is empty"
    elif isinstance(last, ToolMessage) and (keys := [key for key, it in others.items() if isinstance(it, BaseModel)]):
        cause = f"a tool's result, so its value is that text, and not its key '{keys[0]}'"
    else:
        return
    remedy = "Call the graph in a function, and return the part of its state that you need."
    warnings.warn(f"the graph in step '{step.path}' ends with {cause}. {remedy}", stacklevel=1)


def _text_if_message(value: Any) -> Any:
    return str(value.text) if isinstance(value, BaseMessage) else value
