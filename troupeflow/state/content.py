"""Values that a model should get as parts of a message, such as images, and not as their JSON."""

import base64
import re
from collections.abc import Sequence
from typing import Any

Block = dict[str, Any]

_KEYS = {
    *("type", "id", "text", "base64", "url", "file_id", "data", "source", "file", "image_url"),
    *("mime_type", "source_type", "filename", "extras", "annotations", "cache_control"),
}
_IMAGE_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,([\w+/=]+)")


def picture_as_block(value: Any) -> Any:
    """An object that a notebook shows as a PNG, such as Pillow's, as a content block. Any other stays as it is."""
    if hasattr(type(value), "_repr_png_") and isinstance(png := value._repr_png_(), bytes):
        return {"type": "image", "base64": base64.b64encode(png).decode(), "mime_type": "image/png"}
    return value


def are_blocks(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_block, value))


def split_media(data: Any) -> tuple[Any, list[Block]]:
    """JSON data with a mark such as "(image)" in place of each content block or image's data URL; and those blocks."""
    media: list[Block] = []
    if isinstance(data, str) and not data.startswith("data:"):
        return data, media

    def without(part: Any) -> Any:
        if isinstance(part, str) and (found := _IMAGE_URL.fullmatch(part)):
            part = {"type": "image", "base64": found[2], "mime_type": found[1]}
        if _is_block(part) and part["type"] != "text" and (not _is_a_record(part) or are_blocks(data)):
            media.append(part)
            return text_in([part])
        if isinstance(part, dict):
            return {key: without(item) for key, item in part.items()}
        return [without(item) for item in part] if isinstance(part, list) else part

    rest = without(data)
    return text_in(data) if media and are_blocks(data) else rest, media


def text_in(blocks: list[Block]) -> str:
    """Each block that is not text is named, as in "(image)"."""
    return "\n".join(str(it.get("text", f"({it['type'].removesuffix('_url')})")) for it in blocks)


def _is_a_record(block: Block) -> bool:
    """A service's own account of a file, whose id and address the model may need. LangChain's ids start with lc_."""
    return "url" in block and not str(block.get("id", "lc_")).startswith("lc_")


def _is_block(value: Any) -> bool:
    """Other data may have a `type` too, as in {"type": "file", "url": …, "size": …}."""
    if not (isinstance(value, dict) and value.keys() <= _KEYS):
        return False
    match value:
        case {"type": "text", "text": str()} | {"type": "image", "url": str()} | {"type": "image_url", "image_url": _}:
            return True
        case {"type": kind, **rest} if kind in ("image", "audio", "video", "file", "document"):
            inner = rest.get("source", rest.get("file"))
            is_nested = isinstance(inner, dict) and not inner.keys().isdisjoint(("type", "file_data", "file_id"))
            return is_nested or bool(rest.keys() & {"base64", "file_id", "mime_type"})
    return False


def content_with(text: str, attachments: Sequence[Any]) -> str | list[Any]:
    """A message's content. With nothing attached, it is plain text."""
    return [{"type": "text", "text": text}, *attachments] if attachments else text
