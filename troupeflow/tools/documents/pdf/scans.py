"""Tells the pages of a PDF that cannot be read: scans, and text in fonts that do not say what their letters are."""

import logging
import re
from typing import Any

from troupeflow.state.text import shorten
from troupeflow.tools.documents.pdf.lines import Line

_A_STAMP = 60  # The most letters that a scanner adds to a page.
_log = logging.getLogger("troupeflow")


def is_scan(page: Any, text: str) -> bool:
    from pypdfium2 import raw  # type: ignore[import-untyped]

    if len(text) > _A_STAMP:
        return False
    pictures = (it.get_bounds() for it in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    return bool(area > page.get_width() * page.get_height() / 2)


def is_garbled(letters: Any, text: str) -> bool:
    """Such a font's codes are given as they are. In old TeX fonts they are mostly right, and read as words."""
    from pypdfium2 import raw

    sample = [at for at in range(0, len(text), len(text) // 50 + 1) if text[at] not in " \r\n"]
    unnamed = [text[at] for at in sample if raw.FPDFText_HasUnicodeMapError(letters.raw, at) == 1]
    return 2 * len(unnamed) > len(sample) > 20 and 2 * len(re.findall(r"[a-z\d.,()-]", "".join(unnamed))) < len(unnamed)


def check_readable(pages: list[list[Line]], unread: list[int]) -> None:
    texts = [line.text for page in pages for line in page]
    is_all = len(unread) == len(pages) and len({re.sub(r"\d", "", text) for text in texts}) < 3
    if is_all or not texts:
        raise ValueError("it has no text that can be read, as a scan has none; run OCR on it")
    # One picture among many pages is a cover or a plate.
    if len(unread) > min(2, len(pages) // 10):
        numbers = shorten(", ".join(map(str, unread)), 60)
        message = "in the PDF that starts with %r, these pages have no text that can be read, and need OCR: %s"
        _log.warning(message, shorten(" ".join(texts[:3]), 60), numbers)
