"""Tool results as the Chat Completions API takes them."""

from itertools import groupby

from troupeflow.models.openai_compat.extras import Body


def with_plain_results(messages: list[Body]) -> list[Body]:
    """Many servers take only text as a tool's result, and none takes an image. That follows in a user's message."""
    sent: list[Body] = []
    for _, group in groupby(messages, lambda message: message["role"] == "tool"):
        media: list[Body] = []
        for message in group:
            if message["role"] != "tool" or not isinstance(parts := message["content"], list):
                sent.append(message)
                continue
            texts = [part["text"] for part in parts if part["type"] == "text"]
            if others := [part for part in parts if part["type"] != "text"]:
                texts.append("(The rest of this result is in the next message.)")
                media += [{"type": "text", "text": f"From the tool call {message['tool_call_id']}:"}, *others]
            sent.append(message | {"content": "\n".join(texts)})
        sent += [{"role": "user", "content": media}] if media else []
    return sent
