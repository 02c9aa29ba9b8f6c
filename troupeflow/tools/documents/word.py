"""Reads Word files with Mammoth, which is first told what is hidden, and what a style strikes out."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, under_headings
from troupeflow.tools.documents.html import html_parts
from troupeflow.tools.documents.html_tables import headed_table

_TEXT_PART = re.compile(r"word/(?:document\d*|footnotes|endnotes)\.xml")
_MAY_MATTER = re.compile(rb"[<:](?:vanish|d?strike)\b")
# Mammoth knows no hidden text, but it passes on a highlight of any name.
_STYLE_MAP = "highlight[color='hidden'] => span[hidden='hidden']"


def word_blocks(data: bytes) -> Iterator[Block]:
    try:
        import mammoth  # type: ignore[import-untyped]
        from markitdown.converter_utils.docx.pre_process import pre_process_docx
    except ImportError:
        raise missing_extra("documents", "Reading Word") from None
    # MarkItDown's own converter goes on to Markdown, which has no merged cells. This step of it keeps equations.
    file = _with_runs_marked(pre_process_docx(io.BytesIO(data)))
    html = mammoth.convert_to_html(file, convert_image=lambda image: [], style_map=_STYLE_MAP).value
    return under_headings(html_parts(html, headed_table))


def _with_runs_marked(file: IO[bytes]) -> IO[bytes]:
    marked = io.BytesIO()
    with zipfile.ZipFile(file) as given, zipfile.ZipFile(marked, "w") as made:
        styles = given.read("word/styles.xml") if "word/styles.xml" in given.namelist() else b"<styles/>"
        for name in given.namelist():
            content = given.read(name)
            if _TEXT_PART.fullmatch(name) and _MAY_MATTER.search(styles + content):
                content = _marked(ElementTree.fromstring(content), ElementTree.fromstring(styles))
            made.writestr(name, content)
    return marked


def _marked(part: Element, styles: Element) -> bytes:
    w = part.tag[: part.tag.find("}") + 1]
    by_id = {style.get(f"{w}styleId"): style for style in styles.iter(f"{w}style")}

    def styles_of(element: Element, path: str) -> list[Element]:
        name = element.find(path)
        found: list[Element] = []
        while name is not None and (style := by_id.get(name.get(f"{w}val"))) is not None and style not in found:
            found.append(style)
            name = style.find(f"{w}basedOn")
        return found

    def is_on(name: str, nearest_first: list[Element]) -> bool:
        """MarkItDown has renamed "dstrike" to "strike", so there may be two, of which one is off."""
        said = next(filter(None, (each.findall(f"{w}rPr/{w}{name}") for each in nearest_first)), [])
        return any(it.get(f"{w}val") not in ("0", "false", "off") for it in said)

    # A text box's paragraphs are inside another, and come later, so they win.
    paragraphs = {run: paragraph for paragraph in part.iter(f"{w}p") for run in paragraph.iter(f"{w}r")}
    for run, paragraph in paragraphs.items():
        nearest_first = [run, *styles_of(run, f"{w}rPr/{w}rStyle"), *styles_of(paragraph, f"{w}pPr/{w}pStyle")]
        if (own := run.find(f"{w}rPr")) is None:
            own = SubElement(run, f"{w}rPr")
        own.insert(0, Element(f"{w}strike", {f"{w}val": "1" if is_on("strike", nearest_first) else "0"}))
        if is_on("vanish", nearest_first):
            own.insert(0, Element(f"{w}highlight", {f"{w}val": "hidden"}))
    return bytes(ElementTree.tostring(part))
