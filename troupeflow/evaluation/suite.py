"""A suite: JSON Lines of tasks, each with a folder and the facts that its result must hold."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field, StringConstraints, ValidationError

from troupeflow.state.errors import UsageError, faults_of
from troupeflow.tools.documents.readers import decoded

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Fact = _Text | Annotated[list[_Text], Field(min_length=1)]
"""A text, or several of which any one will do."""

_LARGEST_FILE = 50_000_000
_SOURCE_ID = re.compile(r"\bS[0-9a-f]{6,12}\b", re.ASCII)
_IGNORED = re.compile(r"[*`\\]|(?<=\d)(?<!\d{4}),(?=\d{3}(?!\d))|(?<=\d)\.0+(?!\.?\d)")
# That of an amount only: version 3.10 is not 3.1.
_LAST_ZERO = re.compile(r"([$€£¥]\d+\.\d)0(?!\d)|(\.\d)0(?=%|[万亿]|[美欧]?元)")
_AS_TYPED = str.maketrans("‐–−‘’“”", "---''\"\"")
_LIST_MARK = re.compile("[①-⒇⓪㉑-㉟㊱-㊿]")
_OPTIONAL_SPACE = re.compile(r" (?=[^\0-\u2e7f])|(?<=[^\0-\u2e7f]) |(?<=\d) (?=%|(?:[kmgtp]i?b|ms|[kcm]m|kg)(?![a-z]))")
_NUMBER_STARTS = r'(?<!\d)(?<!\d\.)(?<![ (\[|"=:为是]-)(?<!^-)(?!(?<=[^\d%]-)[\d.]+%)'
_NUMBER_ENDS = r"(?!\.?\d|百?万|亿|千(?![米克瓦卡兆]))"
_NOT_DENIED = r"(?<![不未])(?<!\bnot )(?<!n't )(?<!\bnever )(?<!\bcannot )"
_DIGIT, _UNIT = "[一二两三四五六七八九]", "[十百千万亿]"
# How a fact begins or ends, and what beside it makes that a part of a longer Chinese number. "三百一个月" holds 300.
_LONGER_BEFORE = {
    f"{_DIGIT}折": "[一二三四五六七八九]",
    f"{_DIGIT}{_UNIT}": "[零十百千万亿]",
    _DIGIT: "[零十]",
    "十": "[二三四五六七八九]",
}
_LONGER_AFTER = {"十": f"{_DIGIT}|{_UNIT}", _UNIT: f"零|{_DIGIT}?{_UNIT}", _DIGIT: _UNIT}


class Case(BaseModel, frozen=True, coerce_numbers_to_str=True):
    task: _Text
    folder: _Text = Field(validation_alias=AliasChoices("folder", "docs"))
    facts: list[Fact] = Field(min_length=1)

    def missing_from(self, result: str) -> list[Fact]:
        text = _comparable(_SOURCE_ID.sub("", result))
        return [
            fact
            for fact in self.facts
            if not any(_holds(text, _comparable(form)) for form in ([fact] if isinstance(fact, str) else fact))
        ]


def read_suite(path: Path) -> list[Case]:
    """Folders are relative to the file. All lines are checked before any is run."""
    return [_case(path, number, line) for number, line in _lines(path)]


def json_lines(path: Path) -> list[Any]:
    return [_json(path, number, line) for number, line in _lines(path)]


def _json(path: Path, number: int, line: str, **options: Any) -> Any:
    try:
        return json.loads(line, **options)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}, line {number}: it is not JSON: {error}", "Write one case a line.") from None


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is over 50 MB")
        # Not `splitlines`: JSON may hold other line separators as they are.
        lines = decoded(path.read_bytes()).split("\n")
    except (OSError, ValueError) as error:
        cause = f"the suite '{path}' cannot be read: {getattr(error, 'strerror', None) or error}"
        raise UsageError(cause, "Name a JSON Lines file.") from None
    filled = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    if not filled:
        raise UsageError(f"the suite '{path}' holds no task", "Give one a line.")
    return filled


def _case(path: Path, number: int, line: str) -> Case:
    try:
        case = Case.model_validate(_json(path, number, line, parse_float=str))  # Version 3.10 is not 3.1.
    except ValidationError as error:
        remedy = 'Write each line as {"task": "…", "folder": "…", "facts": ["…"]}.'
        raise UsageError(f"{path}, line {number}: {faults_of(error.errors())}", remedy) from None
    folder = path.parent / Path(case.folder.replace("\\", "/")).expanduser()
    if not folder.is_dir():
        raise UsageError(f"{path}, line {number}: there is no folder '{folder}'", "Give it relative to the suite.")
    return case.model_copy(update={"folder": str(folder.resolve())})


def _comparable(text: str) -> str:
    text = _LIST_MARK.sub(r" \g<0> ", text)  # Or "①360" would become "1360".
    plain = _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold().translate(_AS_TYPED))
    return _LAST_ZERO.sub(r"\1\2", _OPTIONAL_SPACE.sub("", " ".join(plain.split())))


def _holds(text: str, fact: str) -> bool:
    """A fact is not found inside a longer number or word, or right after "not": "45" is not in "4.45" or "45万"."""
    before = _NUMBER_STARTS if fact[:1].isdigit() else r"(?<![a-z])" if "a" <= fact[:1] <= "z" else ""
    after = _NUMBER_ENDS if fact[-1:].isdigit() else r"(?=(?:e?s)?(?![a-z]))" if "a" <= fact[-1:] <= "z" else ""
    before += next((f"(?<!{longer})" for start, longer in _LONGER_BEFORE.items() if re.match(start, fact)), "")
    if re.match(f"{_DIGIT}[折万亿]", fact):  # Before other words, 点 may be the hour: "三点五人到场".
        before += f"(?<!{_DIGIT}点)(?<![零十]点)"
    if re.fullmatch(f"(零|{_DIGIT}|{_UNIT})+", fact):  # Not a word that only ends like a number, as "周三" does.
        after += next((f"(?!{longer})" for end, longer in _LONGER_AFTER.items() if re.match(end, fact[-1])), "")
    return bool(fact and re.search(_NOT_DENIED + before + re.escape(fact) + after, text))
