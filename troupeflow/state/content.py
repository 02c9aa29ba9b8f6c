"""Values that a model should get as parts of a message, such as images, and not as their JSON."""

import base64
import re
from typing import Any

Block = dict[str, Any]

# Each kind of block, with the keys of which it has one. Other data may have a `type` too.
_MEDIA = ("base64", "url", "file_id", "data", "source", "file")
_KINDS = {
    "text": ("text",),
    "image_url": ("image_url",),
    "image": _MEDIA,
    "audio": _MEDIA,
    "video": _MEDIA,
    "file": _MEDIA,
    "document": ("source",),
    "search_result": ("content",),
}
_IMAGE_URL = re.compile(r"data:(image/[\w.+-]+);base64,([\w+/=]+)")


def as_blocks(value: Any) -> list[Block] | None:
    """A list of content blocks, one image block, an image's data URL, or an object that a notebook shows as a PNG."""
    if isinstance(value, list) and value and all(map(_is_block, value)):
        return value
    if _is_block(value) and value["type"] in ("image", "image_url"):
        return [value]
    if isinstance(value, str) and (found := _IMAGE_URL.fullmatch(value)):
        return [{"type": "image", "base64": found[2], "mime_type": found[1]}]
    if hasattr(type(value), "_repr_png_") and isinstance(png := value._repr_png_(), bytes):
        return [{"type": "image", "base64": base64.b64encode(png).decode(), "mime_type": "image/png"}]
    return None


def text_in(blocks: list[Block]) -> str:
    """Each block that is not text is named, as in "(image)"."""
    return "\n".join(str(it.get("text", f"({it['type'].removesuffix('_url')})")) for it in blocks)


def _is_block(value: Any) -> bool:
    kind = value.get("type") if isinstance(value, dict) else None
    return isinstance(kind, str) and any(key in value for key in _KINDS.get(kind, ()))
