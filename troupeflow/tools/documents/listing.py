"""Finds the documents of a folder."""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from troupeflow.tools.documents.readers import READABLE, READERS

# Hidden files, Office's lock files, and what archivers and package managers leave behind.
_SKIPPED = re.compile(r"(?s)\..*|~\$.*|__MACOSX|__pycache__|node_modules|site-packages")
# Beside the pages of a site, Sphinx puts their sources, the project's code, and lists of links.
_OF_SPHINX = re.compile(r"_sources|_modules|(?:genindex(?:-.*)?|py-modindex|search)\.html")
_OTHER_DOCUMENT = re.compile(r"(?i)readme|.*\.(?:adoc|asciidoc|org|tex|rtf|od[tsp]|epub|pages|numbers|wps|et|dps|xlsm)")


def documents(root: Path, skipped: Callable[[str, str], None]) -> Iterator[tuple[str, os.stat_result]]:
    """Each document's path inside `root`. `skipped` is told the path and the reason of each that is out of reach."""
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(root / folder))
        except OSError as error:
            skipped(folder or ".", error.strerror or str(error))
            continue
        is_sphinx_site = {"searchindex.js", "index.html"} <= {entry.name for entry in entries}
        for entry in entries:
            if _SKIPPED.fullmatch(entry.name) or (is_sphinx_site and _OF_SPHINX.fullmatch(entry.name)):
                continue
            path = folder + entry.name
            is_document = entry.name[entry.name.rfind(".") :].lower() in READERS
            try:
                if entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(root):
                    if is_document or entry.is_dir():
                        skipped(path, "it is a link out of the folder")
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(path + "/")
                elif is_document and entry.is_file():
                    yield path, entry.stat()
                elif _OTHER_DOCUMENT.fullmatch(entry.name):
                    skipped(path, f"only {READABLE} files are read, and a file's ending must say which it is")
            except OSError as error:
                skipped(path, error.strerror or str(error))


def content_checksum(root: Path) -> str:
    """Of the documents' paths and bytes. A file is read again only once it has been written to."""
    listed = sorted(documents(root, skipped=lambda path, reason: None))
    sums = [
        (path, _file_checksum(f"{root}/{path}", (it.st_size, it.st_mtime_ns, it.st_ctime_ns))) for path, it in listed
    ]
    return hashlib.sha256(ascii(sums).encode()).hexdigest()


@functools.lru_cache(maxsize=100_000)
def _file_checksum(path: str, version: tuple[int, int, int]) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"
