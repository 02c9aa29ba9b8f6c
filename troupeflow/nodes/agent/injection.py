"""The arguments that LangGraph fills in: `ToolRuntime`, `InjectedState` and `InjectedStore`."""

from collections.abc import Mapping, Sequence
from typing import Any, cast, get_args, get_origin

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime

from troupeflow.engine import reads
from troupeflow.engine.context import StateView
from troupeflow.engine.step import Step
from troupeflow.nodes.agent.agent_tool import AgentTool
from troupeflow.state.errors import Unworkable, UsageError

_CALL = "@call"


def is_marked(hint: Any, *marks: type) -> bool:
    """Whether an annotation is one of these classes, or holds one or an instance of one."""
    kind = get_origin(hint) or hint
    is_it = isinstance(hint, marks) or (isinstance(kind, type) and issubclass(kind, marks))
    return is_it or any(is_marked(part, *marks) for part in get_args(hint))


def is_injected(hint: Any) -> bool:
    return is_marked(hint, InjectedToolArg, ToolRuntime)


def refuse_unfilled(tool: str, required: Mapping[str, Any]) -> None:
    for name, hint in required.items():
        is_filled = name == "runtime" or is_marked(hint, InjectedState, InjectedStore, InjectedToolCallId, ToolRuntime)
        if is_injected(hint) and not is_filled:
            remedy = "Give it a default, or take a ToolRuntime and read `deps` as its `context`."
            raise UsageError(f"nothing gives the tool '{tool}' its injected argument '{name}'", remedy)


class Injector:
    """A `ToolNode` works out the arguments. It does not run the tool, since it would put a sync one in a pool."""

    def __init__(self, tool: BaseTool) -> None:
        self._node = ToolNode([tool], handle_tool_errors=False, messages_key=_CALL, awrap_tool_call=_without_running)

    async def arguments(self, step: Step, call: ToolCall, messages: Sequence[BaseMessage]) -> dict[str, Any]:
        reads.note(step, reads.SENDERS)
        senders = dict(step.journal.ledger.creation.get("senders", ()))
        state = {**StateView(step), "messages": _as_in_a_state(messages, senders)}
        try:
            made = await self._node.ainvoke(state | {_CALL: [AIMessage("", tool_calls=[call])]})
        except KeyError as error:
            cause = f"the tool '{call['name']}' is given the state's key {error}, which has no value"
            raise Unworkable(cause, "Add it to the `state=` class, and to `initial=`.", fatal=True) from None
        except ValueError as error:
            cause = f"the tool '{call['name']}' is given a store, and this run has none"
            raise Unworkable(cause, "Pass store= to run() or compile().", fatal=True) from error
        arguments: dict[str, Any] = made[_CALL][0].artifact
        for runtime in (it for it in arguments.values() if isinstance(it, ToolRuntime)):
            tools = cast(Mapping[str, AgentTool], step.member.rules.tools)
            runtime.tools = [it for tool in tools.values() if (it := tool.for_other_tools)]
        return arguments


def _as_in_a_state(messages: Sequence[BaseMessage], senders: Mapping[str | None, str | None]) -> list[BaseMessage]:
    """Copies, as `create_agent` has them: without the instructions, and with the names of those who wrote."""
    return [it.model_copy(update={"name": senders.get(it.id, it.name)}) for it in messages if it.type != "system"]


class _Echo:
    async def ainvoke(self, call: ToolCall, config: object) -> ToolMessage:
        return ToolMessage("", tool_call_id="", artifact=call["args"])


async def _without_running(request: Any, execute: Any) -> Any:
    state = {key: value for key, value in request.state.items() if key != _CALL}
    return await execute(request.override(tool=cast(BaseTool, _Echo()), state=state))
