"""A model's Markdown as HTML."""

import re

from markdown_it import MarkdownIt

# It escapes HTML, and refuses links that run scripts. With its rule off, an image is left as a link.
_PARSER = MarkdownIt("js-default", {"breaks": True}).disable("image")
_BOLD = re.compile(r"(?<![\\*])\*\*([^\s*](?:[^*\n]*[^\s*\\])?)\*\*")
_JOINER = "\u2060"


def markdown_html(markdown: str) -> str:
    """CommonMark does not end bold text between punctuation and a letter, and Chinese puts no space there."""
    return str(_PARSER.render(_BOLD.sub(rf"**{_JOINER}\1{_JOINER}**", markdown))).replace(_JOINER, "")
