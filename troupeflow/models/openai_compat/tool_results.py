"""Tool results as the Chat Completions API takes them."""

import json
from itertools import groupby

from troupeflow.models.adjustments import BRIDGE_TEXT
from troupeflow.models.openai_compat.extras import Body, parts_of
from troupeflow.state.content import are_blocks

_PAYLOADS = ("image_url", "input_audio", "audio_url", "video_url")


def with_plain_results(messages: list[Body], *, bridge: bool) -> list[Body]:
    """Many servers take only text as a tool's result, and none takes an image. That follows in a user's message."""
    sent: list[Body] = []
    for _, group in groupby(messages, lambda message: message["role"] == "tool"):
        media: list[Body] = []
        for message in group:
            if message["role"] != "tool" or not isinstance(message["content"], list):
                sent.append(message)
                continue
            parts = parts_of(message["content"])
            texts = [_as_text(part) for part in parts if not _is_media(part)]
            if others := list(filter(_is_media, parts)):
                texts.append("(The rest of this result is in the next message.)")
                media += [{"type": "text", "text": f"From the tool call {message['tool_call_id']}:"}, *others]
            sent.append(message | {"content": "\n".join(texts)})
        sent += [{"role": "assistant", "content": BRIDGE_TEXT}] if media and bridge else []
        sent += [{"role": "user", "content": media}] if media else []
    return sent


def _is_media(part: Body) -> bool:
    """A row of data may have a `type` too."""
    return part.get("type") != "text" and (are_blocks([part]) or not part.keys().isdisjoint(_PAYLOADS))


def _as_text(part: Body) -> str:
    is_text = part.get("type") == "text" and isinstance(part.get("text"), str)
    return part["text"] if is_text else json.dumps(part, ensure_ascii=False)
