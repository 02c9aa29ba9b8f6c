"""Says what a folder holds, so that a model knows which paths and which language to search in."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from troupeflow.state.text import shorten, well_formed
from troupeflow.tools.documents.readers import decoded

_MOST_NAMED = 12
_SAMPLES = 3
_SAMPLE_BYTES = 6000
_PLAIN = (".md", ".markdown", ".mdx", ".rst", ".txt", ".text", ".csv", ".tsv")
_SIGNS = {
    "Japanese": re.compile("[\u3040-\u30ff]"),
    "Korean": re.compile("[\uac00-\ud7af]"),
    "Chinese": re.compile("[\u3400-\u9fff]"),
    "English": re.compile(r"(?i)\b(?:the|and|of|is|are|to|with|for|that|it)\b"),
}


def overview(paths: Iterable[str], sample: Callable[[str], str]) -> str:
    """As in "12 documents: acme/ (11, English), notes.md (Chinese)". `sample` gives some of a document's text."""
    everything = sorted(paths)
    if not everything:
        return "The folder holds no documents."
    # A folder that holds everything tells nothing.
    shared = everything[0][: everything[0].rfind("/") + 1]
    while not everything[-1].startswith(shared):
        shared = shared[: shared.rfind("/", 0, -1) + 1]
    groups = defaultdict(list)
    for path in everything:
        top, slash, _ = path.removeprefix(shared).partition("/")
        groups[shared + top + slash].append(path)
    entries = []
    for name, group in sorted(groups.items(), key=lambda each: -len(each[1]))[:_MOST_NAMED]:
        languages = Counter(_language(sample(path)) for path in group[:: -(-len(group) // _SAMPLES)])
        notes = [str(len(group))] * name.endswith("/") + [each for each, _ in languages.most_common() if each]
        printable = "".join(filter(str.isprintable, shorten(well_formed(name), 60)))
        entries.append(f"{printable} ({', '.join(notes)})" if notes else printable)
    more = f", and {len(groups) - _MOST_NAMED} more" if len(groups) > _MOST_NAMED else ""
    return f"The folder holds {len(everything)} document{'s' * (len(everything) > 1)}: {', '.join(entries)}{more}."


def start_of(file: Path) -> str:
    """The first lines of a plain file. Other kinds are too slow to open before they are indexed."""
    with suppress(OSError, ValueError):
        if file.suffix.lower() in _PLAIN:
            with file.open("rb") as stream:
                return decoded(b"".join(stream.readlines(_SAMPLE_BYTES)))[:_SAMPLE_BYTES]
    return ""


def _language(text: str) -> str:
    words = len(re.findall(r"\w+", text))
    return next((name for name, sign in _SIGNS.items() if len(sign.findall(text)) > words / 15), "")
