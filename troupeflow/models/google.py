"""Calls a model of `langchain-google-genai`."""

import inspect
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from troupeflow.models.invoking import ModelCall, invoke
from troupeflow.models.settings import with_settings
from troupeflow.models.watching import Watched


async def invoke_google(model: Any, call: ModelCall) -> AIMessage:
    told: dict[str, str] = {}

    def note(response: Any) -> None:
        """LangChain keeps why a reply ended only for a refusal."""
        if response.candidates and (words := response.candidates[0].finish_message):
            told["finish_message"] = words

    if type(model).__module__.startswith("langchain_"):  # A user's subclass may keep state on the object itself.
        # Google's own `timeout` is for a whole reply, so it would cut a long stream.
        model = with_settings(model, client=Watched(model.client, note, call.endpoint.patience))
    reply = await invoke(model, call, handlers=[_UnreadBodies()], max_retries=1)  # Google counts the first try too.
    reply.response_metadata |= told
    return reply


class _UnreadBodies(BaseCallbackHandler):
    """LangChain calls `json()` on a failed response. Google's is aiohttp's, so Python warns that nothing awaits it."""

    run_inline = True

    def on_llm_error(self, error: BaseException, *, response: Any = None, **_: Any) -> None:
        for generation in response.generations[0] if response and response.generations else ():
            if inspect.iscoroutine(body := generation.message.response_metadata.get("body")):
                body.close()
