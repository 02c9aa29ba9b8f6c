"""A DataFrame, a Series or an array as text. Their own `str` drops columns and cuts cells, and barely says so."""

import csv
import io
import re
import sys
import warnings
from functools import cache
from typing import Any

_MOST_ROWS, _MOST_CHARACTERS, _MOST_NUMBERS = 1000, 40_000, 5000
# How pandas ends a frame or a Series that has lost rows or columns.
_LEFT_OUT = re.compile(r"\n\n\[\d+ rows x \d+ columns]|\n(?:.{0,80}, )?Length: \d+, dtype: ")
_CUT_CELL = re.compile(r"\.\.\.(?<=.{49})(?:  |$)")


def table_text(value: Any) -> str | None:
    """`None` for any other value. A library that made the value is loaded already, so none is imported."""
    if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None):
        return _of_array(value)
    for library, write in ("pandas", _pandas_csv), ("polars", _polars_csv):
        if _is_a(value, library, "Series"):
            value = value.to_frame(value.name or "value")
            value = value.rename_axis("index") if library == "pandas" and value.index.names == [None] else value
        if _is_a(value, library, "DataFrame"):
            rows = min(len(value), _MOST_ROWS)
            while len(text := write(value.head(rows))) > _MOST_CHARACTERS and rows > 1:
                rows //= 2
            return text.removesuffix("\n") + (_notice(rows, len(value)) if rows else "\n(no rows)")
    return None


def is_cut_table(text: str) -> bool:
    """Whether it is what `str` makes of a table that it does not show whole."""
    if text.startswith("shape: ("):  # Polars
        return "…" in text
    if ".." not in text:
        return False
    # Only its shape tells of a long cell: a frame's rows are padded alike, and a Series ends with its type.
    lines = text.splitlines()
    is_table = (text.startswith(" ") and len(set(map(len, lines[2:] or lines))) == 1) or "dtype: " in str(lines[-2:])
    return bool(_LEFT_OUT.search(text) or (is_table and any(map(_CUT_CELL.search, lines))))


@cache
def warn_of_cut_table(tool: str) -> None:
    warnings.warn(
        f"The tool '{tool}' gave the model a table with parts left out as '...', so the answer may be wrong. "
        "Return `frame.to_csv()` (in Polars, `write_csv()`), or return the frame from a plain function with no @tool.",
        stacklevel=1,
    )


def _is_a(value: Any, library: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def _pandas_csv(frame: Any) -> str:
    index = frame.index
    only_counts = index.name is None and index.dtype.kind == "i" and list(index) == list(range(len(frame)))
    return str(frame.to_csv(index=not only_counts, lineterminator="\n"))


def _polars_csv(frame: Any) -> str:
    """Its own `write_csv` refuses a column of lists."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([frame.columns, *frame.rows()])
    return text.getvalue()


def _of_array(array: Any) -> str | None:
    if not (array.ndim and array.size and (rows := _MOST_NUMBERS * len(array) // array.size)):
        return None
    whole = {"threshold": sys.maxsize, "max_line_width": sys.maxsize, "formatter": {"int": str, "float_kind": str}}
    return str(sys.modules["numpy"].array2string(array[:rows], separator=", ", **whole)) + _notice(rows, len(array))


def _notice(shown: int, rows: int) -> str:
    return f"\n(Only the first {shown} of {rows} rows are shown.)" if shown < rows else ""
