"""MkDocs hooks, which `mkdocs.yml` names."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    """The site holds only `docs/`, so a link to another file of the repository becomes that file's path."""
    return re.sub(r"\[([^\]]+)\]\(\.\./([^)]+)\)", r"\1 (`\2` in the repository)", markdown)
