"""A LangChain runnable or a compiled LangGraph graph as a member."""

import asyncio
import contextlib
import threading
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.pregel import Pregel

from troupeflow.engine import user_code
from troupeflow.engine.budget import BudgetSpent
from troupeflow.engine.member import Settings
from troupeflow.engine.step import Step
from troupeflow.graphs.workflow import Workflow
from troupeflow.models.prices import cost_of
from troupeflow.nodes.prompts import request_text
from troupeflow.state import paths
from troupeflow.state.config_keys import CHECKPOINTER
from troupeflow.state.errors import StepError
from troupeflow.state.usage import Usage
from troupeflow.state.values import as_text


class RunnableMember(Workflow):
    kind = "function"
    leaf = True

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        super().__init__(name=paths.safe_name(runnable.get_name()), description=getattr(runnable, "description", ""))
        self.runnable = runnable

    async def perform(self, step: Step) -> Any:
        value, meter = step.given.value, step.execution.meter
        channels = self.runnable.channels if isinstance(self.runnable, Pregel) else {}
        # A dict that is not made of the graph's own keys is a value like any other, such as a join of two steps.
        is_state = isinstance(value, dict) and value.keys() <= channels.keys()
        chats = "messages" in channels and not is_state
        own: RunnableConfig = {"callbacks": [counter := _UsageCounter(step)]}
        config = merge_configs(ensure_config(), own)
        config["configurable"] = {**config.get("configurable", {}), CHECKPOINTER: None}
        async with meter.admit() if meter else contextlib.nullcontext():
            given = (
                {"messages": [HumanMessage(request_text(step) if step.task or step.advice else as_text(value))]}
                if chats
                else value
            )
            try:
                result = await user_code.call(self.runnable.ainvoke, given, config)
            except StepError:
                if not counter.refusal:
                    raise
        if counter.refusal:  # Even if the runnable caught it: its result is then not what it would have been.
            raise counter.refusal
        if channels and isinstance(result, dict) and "__interrupt__" in result:
            raise StepError("the graph called interrupt(), which a member cannot", 'Use approve="before" or "after".')
        if chats:
            result = result.get("structured_response") or result["messages"][-1]
        return str(result.text) if isinstance(result, BaseMessage) else result

    def settings(self) -> Settings:
        return {"code": self.runnable}


class _UsageCounter(BaseCallbackHandler):
    """Puts the model calls made inside the runnable on the run's bill, and refuses them once its budget is spent."""

    run_inline = raise_error = True

    def __init__(self, step: Step) -> None:
        self._step = step
        self.refusal: BudgetSpent | None = None
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        try:
            if self._step.execution.meter:
                self._step.execution.meter.has_room()
        except BudgetSpent as spent:
            self.refusal = spent
            raise

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        counted = message.usage_metadata if isinstance(message, AIMessage) else None
        model = (message.response_metadata.get("model_name") if message else None) or "unknown"
        usage = Usage(input_tokens=None, output_tokens=None, calls=1, cost=None)
        if counted:
            usage = Usage(input_tokens=counted["input_tokens"], output_tokens=counted["output_tokens"], calls=1)
            usage = usage.model_copy(update={"cost": cost_of(model, usage)})
        if self._step.execution.meter:
            self._step.execution.meter.count(model, usage)
        record = partial(self._step.record, "spent", usage=dict(usage), model=model)
        # A sync node of the runnable reports from a thread of its own.
        if threading.get_ident() == self._thread:
            record()
        else:
            self._loop.call_soon_threadsafe(record)
