"""Stand-in chat models for tests. They follow a script or a function, and say nothing of how a real model does."""

import inspect
import json
import re
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from troupeflow.engine import user_code
from troupeflow.journal.background import blocking
from troupeflow.models.learned import Learned
from troupeflow.state.errors import ModelError
from troupeflow.state.values import as_text

__all__ = ["FunctionModel", "ScriptedModel", "tool_call"]


def tool_call(name: str, /, **arguments: Any) -> AIMessage:
    """A reply that calls one tool. A list of these is one reply that calls them all."""
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"call_{uuid.uuid4().hex[:8]}"}])


class FunctionModel(BaseChatModel):
    """Replies with `fn(messages)`, sync or async.

    A reply is text, an `AIMessage`, a `tool_call` or a list of them, or other data, which is sent as JSON. An exception
    is raised. Tokens are estimated from the length of the text. `requests` holds the messages of every call.
    """

    model_name: str = "function"
    _fn: Callable[[list[BaseMessage]], Any] = PrivateAttr()
    _requests: list[list[BaseMessage]] = PrivateAttr(default_factory=list)
    _learned: Learned = PrivateAttr(default_factory=Learned)

    def __init__(self, fn: Callable[[list[BaseMessage]], Any], **settings: Any) -> None:
        super().__init__(**settings)
        self._fn = fn

    @property
    def requests(self) -> list[list[BaseMessage]]:
        """The messages of every call so far."""
        return self._requests

    @property
    def _llm_type(self) -> str:
        return self.model_name

    def fingerprint_parts(self) -> Any:
        """What it replies counts as its definition, and what it has been asked does not."""
        return (self.model_name, self._fn)

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        self._requests.append(messages)
        reply = self._fn(messages)
        return self._result(messages, blocking(reply) if inspect.iscoroutine(reply) else reply)

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        self._requests.append(messages)
        reply = await self._answer(messages)
        return self._result(messages, await reply if inspect.isawaitable(reply) else reply)

    async def _answer(self, messages: list[BaseMessage]) -> Any:
        if inspect.iscoroutinefunction(self._fn):
            return self._fn(messages)
        return await user_code.in_thread(lambda: self._fn(messages))

    def _stream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        yield from _chunks(self._generate(messages))

    async def _astream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in _chunks(await self._agenerate(messages)):
            yield chunk

    def _result(self, messages: list[BaseMessage], reply: Any) -> ChatResult:
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, list) and reply and all(isinstance(each, AIMessage) for each in reply):
            reply = AIMessage("", tool_calls=[call for each in reply for call in each.tool_calls])
        message = reply.model_copy(deep=True) if isinstance(reply, AIMessage) else AIMessage(as_text(reply))
        message.response_metadata = {"model_name": self.model_name, "finish_reason": "stop"} | message.response_metadata
        if message.usage_metadata is None:
            asked, said = count_tokens_approximately(messages), count_tokens_approximately([message])
            message.usage_metadata = {"input_tokens": asked, "output_tokens": said, "total_tokens": asked + said}
        return ChatResult(generations=[ChatGeneration(message=message)])


class ScriptedModel(FunctionModel):
    """Gives `replies` in order, as `FunctionModel` reads them. A call past the last fails the run."""

    model_name: str = "scripted"
    _script: tuple[Any, ...] = PrivateAttr()
    _unused: list[Any] = PrivateAttr()

    def __init__(self, replies: Sequence[Any], **settings: Any) -> None:
        unused = [replies] if isinstance(replies, str) else list(replies)
        count = len(unused)

        def next_reply(messages: list[BaseMessage]) -> Any:
            try:
                return unused.pop(0)
            except IndexError:
                cause = f"the scripted model was called again after its {count} replies"
                raise ModelError(cause, "Add a reply to the script.", fatal=True) from None

        super().__init__(next_reply, **settings)
        self._script, self._unused = tuple(unused), unused

    def fingerprint_parts(self) -> Any:
        """The whole script, however much of it has been used."""
        return (self.model_name, self._script)

    async def _answer(self, messages: list[BaseMessage]) -> Any:
        return self._fn(messages)  # In no thread, so that steps which start in order are answered in order.

    def assert_finished(self) -> None:
        """Raise `AssertionError` if a reply of the script has not been used."""
        if self._unused:
            raise AssertionError(f"{len(self._unused)} scripted replies were not used; the next is {self._unused[0]!r}")


def _chunks(result: ChatResult) -> Iterator[ChatGenerationChunk]:
    message = result.generations[0].message
    assert isinstance(message, AIMessage)
    for piece in re.findall(r"\s*[!-~]+|\s*\S|\s+", message.text):
        yield ChatGenerationChunk(message=AIMessageChunk(content=piece))
    calls: list[dict[str, Any]] = [{**call, "args": json.dumps(call["args"])} for call in message.tool_calls]
    calls += [dict(call) for call in message.invalid_tool_calls]
    last = AIMessageChunk(
        content="",
        tool_call_chunks=[
            {"name": call["name"], "args": call["args"], "id": call["id"], "index": index}
            for index, call in enumerate(calls)
        ],
        additional_kwargs=message.additional_kwargs,
        response_metadata=message.response_metadata,
        usage_metadata=message.usage_metadata,
        chunk_position="last",
    )
    yield ChatGenerationChunk(message=last)
