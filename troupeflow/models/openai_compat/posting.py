"""Posts a chat request with OpenAI's client, as plain dictionaries both ways."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, cast
from weakref import WeakKeyDictionary

from openai import AsyncOpenAI, AsyncStream
from openai._models import FinalRequestOptions
from pydantic_core import to_json

from troupeflow.models.failures import EmptyReply, NotAChatReply
from troupeflow.models.openai_compat.dialect import Body
from troupeflow.models.openai_compat.replies import join_stream

_PATH = "/chat/completions"
# For each client, the options last used and the request that it builds from them.
_blanks: WeakKeyDictionary[AsyncOpenAI, tuple[Any, Any]] = WeakKeyDictionary()


async def post(
    client: AsyncOpenAI, body: Body, options: Any, on_text: Callable[[str], Awaitable[None]], fixed: AsyncOpenAI | None
) -> Body:
    """The completion. `fixed` is the client that `client` is a copy of, if its headers are the same on every call."""
    if not body["stream"]:
        if fixed:
            return _completion_in(await _send_like(_blank_request(fixed, options), client, body))
        return _completion_in(await client.post(_PATH, cast_to=str, body=body, options=options))
    chunks = await client.post(
        _PATH, cast_to=object, body=body, options=options, stream=True, stream_cls=AsyncStream[object]
    )
    async with chunks:
        if not chunks.response.headers.get("content-type", "").startswith(("text/html", "application/json")):
            return await join_stream(cast(AsyncStream[Body], chunks), on_text)
        await chunks.response.aread()
    return _completion_in(chunks.response.text)


def _blank_request(client: AsyncOpenAI, options: Any) -> Any:
    """Kept, since the SDK spends a third of a call's CPU on building the same address and headers again."""
    known_options, blank = _blanks.get(client, (None, None))
    if known_options != options:
        blank = client._build_request(FinalRequestOptions.construct(method="post", url=_PATH, json_data={}, **options))
        del blank.headers["Content-Length"]
        _blanks[client] = (options, blank)
    return blank


async def _send_like(blank: Any, client: AsyncOpenAI, body: Body) -> str:
    request = type(blank)("POST", blank.url, headers=blank.headers, content=to_json(body), extensions=blank.extensions)
    response = await client._client.send(request)
    if not response.is_success:
        raise client._make_status_error_from_response(response)
    return response.content.decode(errors="replace")


def _completion_in(text: str) -> Body:
    text = text.strip()
    if text and not text.startswith("{"):
        raise NotAChatReply(text)
    match completion := json.loads(text or "null"):
        case {"choices": [{"message": dict()}, *_]}:
            return cast(Body, completion)
    raise EmptyReply(completion)
