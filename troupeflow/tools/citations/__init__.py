"""Numbers a report's citations, and marks the claims that their passages do not bear out."""

from collections.abc import Sequence

from troupeflow.state.sources import Source
from troupeflow.tools.citations.checking import check
from troupeflow.tools.citations.markdown import as_markdown


def cite(text: str, sources: Sequence[Source]) -> str:
    """`text` as Markdown, with `[1]` for each source's id, its marks, and the list of the passages cited."""
    return as_markdown(check(text, sources))
