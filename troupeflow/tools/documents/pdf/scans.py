"""Tells the pages of a PDF that cannot be read: scans, and text in fonts that do not say what their letters are."""

import logging
import re
from typing import Any

from troupeflow.state.text import shorten
from troupeflow.tools.documents.pdf.lines import Line

_A_STAMP = 60  # The most letters that a scanner adds to a page.
_A_SCANNER_S_WORDS = re.compile(r"(?i)scanned (?:by|with)|camscanner|扫描全能王|^(?:page|of|[\d /-])+$")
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


def check_readable(name: str, pages: list[list[Line]], unread: list[int]) -> None:
    """The few words on a picture may be a product and its price, so only a scanner's own count for nothing."""
    texts = [line.text for page in pages for line in page]
    if not texts or (len(unread) == len(pages) and all(map(_A_SCANNER_S_WORDS.search, texts))):
        raise ValueError("it has no text that can be read, as a scan has none; run OCR on it")
    is_a_cover = unread == [1] and len(pages) >= 10
    if unread and not is_a_cover:
        numbers = shorten(", ".join(map(str, unread)), 60)
        _log.warning("in %r, these pages have little or no text that can be read, and may need OCR: %s", name, numbers)
