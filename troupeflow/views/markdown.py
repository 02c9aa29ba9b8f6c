"""A model's Markdown as HTML."""

import re

from markdown_it import MarkdownIt

# It escapes HTML, and refuses links that run scripts. With its rule off, an image is left as a link.
_PARSER = MarkdownIt("js-default", {"breaks": True}).disable("image")
_BOLD = re.compile(r"(?<![\\*])\*\*([^\s*](?:[^*\n]*[^\s*\\])?)\*\*")
_CHINESE = re.compile("[\u3000-\u9fff\uff00-\uffef]")
_JOINER = "\u2060"


def markdown_html(markdown: str) -> str:
    return str(_PARSER.render(_BOLD.sub(_as_bold_in_chinese, markdown))).replace(_JOINER, "")


def _as_bold_in_chinese(bold: re.Match[str]) -> str:
    """CommonMark does not end bold text between punctuation and a letter, and Chinese puts no space there."""
    text, (start, end) = bold.string, bold.span()
    edges = text[max(start - 1, 0) : start] + bold[1][-1] + text[end : end + 1]
    return f"**{_JOINER}{bold[1]}{_JOINER}**" if _CHINESE.search(edges) else bold[0]
