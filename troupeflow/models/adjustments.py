"""The changes to requests that a model's refusals call for, under names such as "no temperature"."""

import re
import warnings
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from troupeflow.models.failures import complaint_in, is_busy
from troupeflow.models.invoking import ModelCall

UNSUPPORTED = "unsupported|not support|unknown|unrecognized|not permitted|not allowed"
NO_STREAMING, BRIDGE, _NO_IMAGES = "no streaming", "bridge", "no images from tools"
_NO_LINKS, _PLAIN_REPLIES, _SIGNED_ONLY = "no links to files", "replies as text", "no unsigned thinking"
_ONE_WHOLE_REPLY = "no streaming for now"
BRIDGE_TEXT = "I have read the results."
_FIXED = rf"({UNSUPPORTED}|deprecated|only the default|only [\d.]+ is allowed|cannot both)"
# For any model class. A `Dialect` knows more, for the servers that speak OpenAI's protocol.
_COMPLAINTS = {
    "no top_p": rf"top_p.{{0,80}}{_FIXED}|{_FIXED}.{{0,80}}top_p",
    "no temperature": rf"temperature.{{0,80}}{_FIXED}|{_FIXED}.{{0,80}}temperature",
    NO_STREAMING: r"verified to stream|stream\w*\W+(is |mode )*(not |un)support|not support\W+stream",
    _ONE_WHOLE_REPLY: "to contain 'text/event-stream'",  # All that ChatZhipuAI says of any refusal of a stream.
    BRIDGE: r"role \W*user\W* after role \W*tool|roles must alternate",
    _NO_LINKS: "not support file URLs",
    _NO_IMAGES: r"unknown variant \W?image_url|(not|that) support (image input|images|vision|multimodal)"
    r"|not a multimodal model|image input is not supported|image_url is only supported",
    # After a fallback, the earlier replies are another provider's.
    _PLAIN_REPLIES: "invalid type: sequence, expected a string",
    _SIGNED_ONLY: r"thinking\.signature: Field required",
}


def adjustment_for(complaint: str, made: set[str]) -> str | None:
    wanted = (name for name, words in _COMPLAINTS.items() if re.search(words, complaint, re.I | re.DOTALL))
    return next((name for name in wanted if name not in made), None)


def adjustment_after(error: Exception, call: ModelCall, *, fatal: bool) -> str | None:
    """The one to try next. OpenRouter refuses an image as it does an unknown model, which is `fatal`."""
    adjustment = adjustment_for(complaint_in(error), call.adjustments)
    if adjustment != _NO_IMAGES:
        return None if fatal else adjustment
    # The next model or try may see the image, and one that a user attached must be seen.
    may_be_seen = call.binding.has_fallback or is_busy(error)
    has_images = any(it.type == "tool" and any(map(_is_image, it.content)) for it in call.messages)
    return _NO_IMAGES if has_images and not may_be_seen else None


def lasting(call: ModelCall) -> set[str]:
    """Those of an answered call that later calls should start with."""
    return call.adjustments - {_ONE_WHOLE_REPLY, _NO_IMAGES}  # In another list, the model may have a fallback.


def warn_of_unseen_images(call: ModelCall) -> None:
    if _NO_IMAGES in call.adjustments:
        name = call.endpoint.model
        warnings.warn(f"Model '{name}' takes no images, so those of its tools were left out.", stacklevel=1)


def settings_for(adjustments: set[str], temperature: float | None, max_tokens: int | None) -> dict[str, Any]:
    """Those that replace the model's own. A refusal counts for more than the caller's `temperature`."""
    settings: dict[str, Any] = {} if temperature is None else {"temperature": temperature}
    settings |= {"max_tokens": max_tokens} if max_tokens else {}
    settings |= {name: None for name in ("temperature", "top_p") if f"no {name}" in adjustments}
    is_whole = adjustments & {NO_STREAMING, _ONE_WHOLE_REPLY}
    return settings | ({"disable_streaming": True, "streaming": False} if is_whole else {})


def messages_for(adjustments: set[str], messages: list[BaseMessage]) -> list[BaseMessage]:
    messages = [it if isinstance(it.content, str) else _adjusted(it, adjustments) for it in messages]
    return _bridged(messages) if BRIDGE in adjustments else messages


def _adjusted(message: BaseMessage, adjustments: set[str]) -> BaseMessage:
    """Only a tool's links and images are left out. A file that a user attached is meant to be read."""
    if _PLAIN_REPLIES in adjustments and message.type == "ai":
        return message.model_copy(update={"content": str(message.text)})
    parts: list[Any] = []
    for part in message.content:
        match part:
            case {"type": "file", "url": url} if _NO_LINKS in adjustments and message.type == "tool":
                part = {"type": "text", "text": f"(A link to a file, which was not read: {url})"}
            case _ if _NO_IMAGES in adjustments and message.type == "tool" and _is_image(part):
                part = {"type": "text", "text": "(An image, which you cannot see. Say so if it matters.)"}
            case {"type": "thinking", **rest} if _SIGNED_ONLY in adjustments and not rest.get("signature"):
                continue
        parts.append(part)
    return message if parts == message.content else message.model_copy(update={"content": parts})


def _is_image(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image", "image_url")


def _bridged(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Mistral wants a reply between a tool's result and a user's message."""
    sent = messages[:1]
    for before, message in pairwise(messages):
        sent += [AIMessage(BRIDGE_TEXT), message] if (before.type, message.type) == ("tool", "human") else [message]
    return sent
