"""The tool that reads a web page's main text."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Self

from pydantic import BaseModel, Field

from troupeflow.state.errors import TroupeflowError, missing_extra
from troupeflow.state.secrets import redact
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten
from troupeflow.tools.documents.blocks import STRUCK_OUT, Block, text_blocks, under_headings
from troupeflow.tools.documents.html import html_parts
from troupeflow.tools.documents.passages import passages
from troupeflow.tools.documents.pdf.reader import pdf_blocks
from troupeflow.tools.documents.readers import decoded
from troupeflow.tools.documents.terms import width
from troupeflow.tools.download import ANOTHER_PAGE, Download, download
from troupeflow.tools.errors import PageError
from troupeflow.tools.search.source_tool import SourceTool, answer, off_loop, wait_for
from troupeflow.tools.webpage.layout import lay_out
from troupeflow.tools.webpage.main_part import main_part

_A_SIGN_IN_FORM = 400  # The most text that such a page has, in width.

_PASSWORD_FIELD = """//input[translate(@type, 'PASWORD', 'pasword') = 'password']
    [not(ancestor::header or ancestor::nav or ancestor::aside or ancestor::footer)]"""


class _Address(BaseModel):
    url: str = Field(description="A whole http:// or https:// URL")
    part: int = Field(1, ge=1, description="Which part of a long page, from 1")


class PageReader(SourceTool):
    """The tool `read_page`: it reads the main text of a web page or a PDF."""

    allow_private: bool | list[str] = False
    max_bytes: int = 5_000_000
    max_characters: int = 8000
    timeout: float = 20

    def with_options(
        self,
        *,
        allow_private: bool | str | Sequence[str] | None = None,
        max_bytes: int | None = None,
        max_characters: int | None = None,
        timeout: float | None = None,
    ) -> Self:
        """A copy with other limits. `allow_private` is True, or the hosts that may be private, as in "*.corp.test"."""
        if allow_private is not None and not isinstance(allow_private, bool):
            allow_private = [allow_private] if isinstance(allow_private, str) else list(allow_private)
        options = {
            "allow_private": allow_private,
            "max_bytes": max_bytes,
            "max_characters": max_characters,
            "timeout": timeout,
        }
        return self.model_copy(update={name: value for name, value in options.items() if value is not None})

    def read(self, url: str) -> list[Source]:
        """All of the page's main text, as passages."""
        return wait_for(self.aread(url))

    async def aread(self, url: str) -> list[Source]:
        page = await download(
            url.strip(), allow_private=self.allow_private, max_bytes=self.max_bytes, timeout=self.timeout
        )
        try:
            return await off_loop(lambda: list(passages(redact(page.url), _blocks(page))))
        except TroupeflowError:
            raise
        except Exception as error:  # Each format's parser has exceptions of its own.
            raise PageError(f"{page.url} cannot be read: {error}", ANOTHER_PAGE) from error

    def _run(self, url: str, part: int = 1) -> tuple[str, list[Source]]:
        return wait_for(self._arun(url, part))

    async def _arun(self, url: str, part: int = 1) -> tuple[str, list[Source]]:
        parts = _parts(await self.aread(url), self.max_characters)
        if part > len(parts):
            raise PageError(f"the page has no part {part}", f"Its last is part {len(parts)}")
        text, sources = answer(parts[part - 1], f"The page has no main text; it may need JavaScript. {ANOTHER_PAGE}.")
        more = f"\n\nThis is part {part} of {len(parts)}. Ask for part={part + 1} to read on."
        return text + more if part < len(parts) else text, sources


read_page = PageReader(
    name="read_page",
    description="Read a web page or a PDF. Returns passages, each with an id in square brackets to cite.",
    args_schema=_Address,
)
"""A tool that reads the main text of a web page or a PDF. It needs the `web` extra.

It refuses private addresses. `read_page.with_options(…)` gives a copy with other limits, and `read_page.read(url)`
gives the passages to your own code.
"""


def _blocks(page: Download) -> Iterable[Block]:
    if page.content.lstrip().startswith(b"%PDF-"):  # A script that serves a file often prints a blank line first.
        return pdf_blocks(page.content, redact(page.url))
    if "html" in page.media_type:
        return _main_text(_text(page))
    if page.media_type.startswith("text/") or page.media_type.endswith(("json", "xml")):
        return text_blocks(_text(page) if "charset" in page.content_type.lower() else decoded(page.content))
    raise ValueError(f"it is {page.media_type}, not a page, text or a PDF")


def _text(page: Download) -> str:
    """Decoded as a browser does it, for which "gb2312" means GBK, and "iso-8859-1" means Windows-1252."""
    try:
        from w3lib.encoding import html_to_unicode
    except ImportError:
        raise missing_extra("web", "Reading web pages") from None
    return html_to_unicode(page.content_type, page.content, url=page.url)[1]


def _main_text(html: str) -> list[Block]:
    try:
        import trafilatura
    except ImportError:
        raise missing_extra("web", "Reading web pages") from None
    tree = trafilatura.load_html(html)
    if tree is None:
        return []
    title = shorten(tree.findtext(".//title") or "", 200)
    asks_for_a_password = tree.find(".//article") is None and bool(tree.xpath(_PASSWORD_FIELD))
    lay_out(tree)
    prose = trafilatura.extract(deepcopy(tree), include_comments=False) or ""
    if asks_for_a_password and width(prose) < _A_SIGN_IN_FORM:  # Many articles have such a form beside them.
        raise ValueError("it asks for a password")
    blocks = list(under_headings(html_parts(main_part(tree, prose))))
    text = "".join(block.text for block in blocks)
    if 2 * len(text) < len(prose) and STRUCK_OUT not in text:  # The article may be only in a script's data.
        blocks = [Block(line) for line in prose.splitlines()]
    return [replace(block, headings=block.headings or (title,)) for block in blocks]


def _parts(sources: list[Source], max_characters: int) -> list[list[Source]]:
    parts: list[list[Source]] = [[]]
    size = 0
    for source in sources:
        if parts[-1] and size + len(str(source)) > max_characters:
            parts.append([])
            size = 0
        parts[-1].append(source)
        size += len(str(source))
    return parts
