"""Finds the JSON values in a reply, written as models write them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from troupeflow.models.thinking import CLOSE, OPEN

_DEEPEST = 100
_GAP = r"(?:\s|//[^\n]*+|\#[^\n]*+|/\*(?s:.*?)(?:\*/|\Z))"
# A bracket in prose, as in "[see below]" or "{name}", opens no value.
_START = re.compile(
    r"""</?think>
    | [{｛] (?= \s*+ (?: ["'“”‘「＂}｝] | [\w$-]++\s*+[:：] | /[/*] | \#\s | \w*+\s*+\Z ) )
    | \[ (?= \s*+ (?: ["'“‘＂{｛\[\]] | /[/*] | (?:-?\d[\d.eE+-]*+|true|false|null)\s*+(?:[,，\]]|\Z) | \Z ) )""",
    re.VERBOSE,
)
_AFTER_STRING = rf"(?={_GAP}*+(?:[:：}}｝\]]|[,，]{_GAP}*+(?:[\"'“”‘「＂{{｛\[\]}}｝\d-]|[A-Za-z_]|\Z)|\Z))"
_TOKEN = re.compile(
    rf"""{_GAP}*+ (?:
        " (?P<double> (?:[^"\\]++|\\.)*+ ) "
      | ' (?P<single> (?:[^\\]|\\.)*? ) ' {_AFTER_STRING}
      | [“”‘「＂] (?P<wide> (?:[^\\]|\\.)*? ) [”“’」＂] {_AFTER_STRING}
      | (?P<mark> [][{{}}｛｝:：,，] )
      | (?P<word> [\w$.+-]++ )
      | (?P<unclosed> ["'“”‘「＂] | </think> | \Z )
      | (?P<other> . )
    )""",
    re.VERBOSE | re.DOTALL,
)
_OPENS_A_VALUE = re.compile(r"(?:^|[:：>{\ufeff]|```\w*|(?P<verb>\bis|\bare|[是为]))[\s*`]*\Z", re.MULTILINE)
_CREDITS = re.compile(r"(?i)\S\s*\n(?:sources?|references?|来源|参考)[:：] ?\Z")
_BEFORE_A_KEY = r"""(?:[{｛]|(?:\A\s*|["\]}\d]|true|false|null),)\s*"""
_MARKS = str.maketrans("｛｝：，", "{}:,")
_WORDS = {"True": "true", "False": "false", "None": "null"}
_ESCAPE_OR_QUOTE = re.compile(r'\\u[0-9a-fA-F]{4}|\\.|"', re.DOTALL)
# These are valid JSON for a control character and some letters, which no model means.
_UNESCAPED = re.compile(
    r"\\(?:b[a-z]|(?:frac|forall|times|theta|tfrac|right(?:arrow)?|rho|nabla)(?![a-z]))"
    r"|(?<!\\[nt])\\text(?:bf|it|rm)?\{"
    r"|(?<!\w)[C-H]:\\(?:[fr][a-z]|t[a-z]+\\[fr]|te?mp\b)"
)


@dataclass
class Found:
    """The complete values of a reply, and what was wrong with the others."""

    values: list[Any] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    cut_off: bool = False
    ends: list[int] = field(default_factory=list)
    """Where each value ends in the reply."""


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value")


# Not strict, since models put real line breaks in strings.
_DECODER = json.JSONDecoder(strict=False, parse_constant=_no_constant)


def find_json(text: str) -> Found:
    found, position = Found(), 0
    first_word, last_close = len(text) - len(text.lstrip()), text.rfind(CLOSE)
    while start := _START.search(text, position):
        if start[0] == OPEN:
            end = text.find(CLOSE, start.end()) if start.end() <= last_close else -1
            if end < 0 and start.start() == first_word:
                return Found(cut_off=True)
            position = start.end() if end < 0 else end + len(CLOSE)
        elif start[0] == CLOSE:
            found, position = Found(), start.end()
        else:
            position = _read_value(text, start.start(), found)
    return found


def has_a_key(text: str, keys: Iterable[str]) -> bool:
    """Whether JSON in `text`, however broken, gives one of `keys` a value. A row of dots is none."""
    names = "|".join(map(re.escape, keys))
    key = rf"""{_BEFORE_A_KEY}["'“](?:{names})["'”]\s*[:：](?!\s*["'“]?(?:\.\.|…|<))"""
    return bool(names and re.search(key, text))


def backslash_fault(text: str) -> str | None:
    """Says so if a formula or a path in this JSON was written with single backslashes, and would lose them."""
    found = _UNESCAPED.search(text.replace("\\\\", "/"))
    return f"`{found[0]}` is read as a control character; write each backslash twice" if found else None


def _read_value(text: str, start: int, found: Found) -> int:
    """Adds the value that opens at `start`, or its fault, and returns where to look next."""
    pieces, end = _strict_pieces(text, start)
    if pieces is not None:
        try:
            value = _DECODER.decode(strict := " ".join(pieces))
            if lost := backslash_fault(strict):
                raise ValueError(lost)
            if not _is_part_of_a_sentence(value, text, start):
                found.values.append(value)
                found.ends.append(end)
            return end
        except json.JSONDecodeError as error:
            fault = f"{error.msg} at `{error.doc[max(error.pos - 30, 0) : error.pos + 30]}`"
        except ValueError as error:
            fault = str(error)
    # A bracket that was left open in think text must not swallow the answer.
    if (thought_end := text.find(CLOSE, start, end)) >= 0:
        return thought_end
    if pieces is None:
        found.cut_off = True
    else:
        found.faults.append(fault)
    return end


def _is_part_of_a_sentence(value: Any, text: str, start: int) -> bool:
    """As in "items=[] is shared", "- [ ] Call Ann" and "in 2019 [1]". Such a value fits too many classes."""
    is_a_citation = isinstance(value, list) and len(value) == 1 and type(value[0]) is int
    lead = _OPENS_A_VALUE.search(text, max(start - 20, 0), start) if is_a_citation or not value else None
    is_credited = is_a_citation and bool(_CREDITS.search(text, max(start - 20, 0), start))
    return is_credited or (is_a_citation and not lead) or (not value and not (lead and not lead["verb"]))


def _strict_pieces(text: str, position: int) -> tuple[list[str] | None, int]:
    """One bracketed value as tokens of strict JSON, or `None` if it never closes."""
    pieces: list[str] = []
    depth, last_kind = 0, ""
    while (token := _TOKEN.match(text, position)) and (kind := token.lastgroup or "") != "unclosed":
        position, piece = token.end(), token[kind]
        if kind in ("double", "single", "wide"):
            piece = f'"{piece if _has_doubtful_escapes(piece) else _ESCAPE_OR_QUOTE.sub(_strict_escape, piece)}"'
        elif kind == "word":
            piece = _WORDS.get(piece, piece)
        elif kind == "mark":
            piece = piece.translate(_MARKS)
            if piece == ":" and last_kind == "word":
                pieces[-1] = f'"{pieces[-1]}"'
            elif piece in "]}" and pieces[-1] == ",":
                pieces.pop()
            depth += (piece in "[{") - (piece in "]}")
        pieces.append(piece)
        last_kind = kind
        if depth == 0:
            return pieces, position
        if depth > _DEEPEST:
            break
    return None, len(text)


def _has_doubtful_escapes(string: str) -> bool:
    """In an unescaped Windows path or in LaTeX, what looks like a tab or a line break may be none. It stays invalid."""
    after = re.findall(r"\\(.[a-z]{0,2})", string.replace("\\\\", "")) if "\\" in string else []
    is_unescaped = any(re.match("(?![bfnrtu])[A-Za-z][a-z]{2}", each) for each in after)
    return is_unescaped and any(re.match("[bfnrt][a-z]", each) for each in after)


def _strict_escape(match: re.Match[str]) -> str:
    escape = match[0]
    if escape == '"':
        return '\\"'
    if escape == "\\'":
        return "'"
    # An escape that JSON lacks, as in a regular expression, means the backslash itself.
    return escape if len(escape) > 2 or escape[1] in '"\\/bfnrt' else f"\\{escape}"
