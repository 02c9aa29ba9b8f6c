"""A LangChain runnable or a compiled LangGraph graph as a member."""

from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import ensure_config
from langgraph.pregel import Pregel

from troupeflow.engine import user_code
from troupeflow.engine.interrupts import asking
from troupeflow.engine.member import Settings
from troupeflow.engine.step import Step
from troupeflow.graphs.workflow import Workflow
from troupeflow.nodes.prompts import earlier_conversation, request_text, text_of, with_attachments
from troupeflow.state import paths


class RunnableMember(Workflow):
    kind = "function"
    leaf = True

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        super().__init__(name=paths.safe_name(runnable.get_name()), description=getattr(runnable, "description", ""))
        self.runnable = runnable

    async def perform(self, step: Step) -> Any:
        value = step.given.value
        channels = self.runnable.channels if isinstance(self.runnable, Pregel) else {}
        # A dict that is not made of the graph's own keys is a value like any other, such as a join of two steps.
        is_state = isinstance(value, dict) and value.keys() <= channels.keys()
        chats = "messages" in channels and not is_state
        if chats:
            text = request_text(step) if step.task or step.advice else text_of(step.given.data)
            value = {"messages": [*earlier_conversation(step), with_attachments(step, text)]}
        with asking(step, is_graph=bool(channels)) as bill:
            await bill.reserve()
            result = await user_code.call(self.runnable.ainvoke, value, ensure_config())
        if chats:
            result = result.get("structured_response") or result["messages"][-1]
        return str(result.text) if isinstance(result, BaseMessage) else result

    def settings(self) -> Settings:
        return {"code": self.runnable}
