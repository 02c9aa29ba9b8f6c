"""Finds the words that a report gives as a source's own."""

import re

CODE_SPAN = r"(?<![\\`])(?:``(?:[^`\n]|`(?!`))+``|`[^`\n]+`)"
QUOTATION = (
    r'(?<!\d)"[^"\n]{1,600}"|“[^“”\n]{1,600}”|「[^「」\n]{1,600}」|『[^『』\n]{1,600}』'
    # A single mark inside a word is an apostrophe, and one after a key holds a printed dict's value.
    r"|(?:‘|(?<![^\s(])(?<!': )')(?=[^\W\d])(?:[^‘’'\n]|['’](?=[a-z])){1,600}['’](?![a-z])"
)
# Fewer words than these in quotation marks are a name or a term, and no quotation.
_LONG_ENOUGH = re.compile(r"\S\s+\S+\s+\S|[\u3400-\u9fff]{6}")
_CALLOUT = re.compile(
    r"\*\*|\[!|—|–|--|[ℹ\u2600-\u27bf\U0001f300-\U0001faff]"
    r"|[*_(（]{0,2}(?:notes?|tip|warning|caution|caveat|important|summary|conclusion|recommendation|tl;dr|sources?"
    r"|[备附]?注|注意(?:事项)?|说明|提示|警告|结论|[总小]结|建议|(?:数据|资料)?来源)[*_ ]{0,3}[:：]",
    re.I,
)
_NOT_FOUND = re.compile(
    r"\b(?:no|nothing|not|none)\b[^,;]{0,30}\b(?:found(?! to\b| guilty)|mention(?:s|ed)?)\b"
    r"|n['’]t (?:mention|find)\b|\bnot find\b"
    r"|\bno (?:results?|passages?|information|match(?:es)?)\b|\b(?:found|returned|says?) nothing\b"
    r"|(?:未能?|没有?)(?:[找查搜]到|[检搜]索到|提[及到])|[找查搜]不到|(?:无|没有)(?:相关)?结果",
    re.I,
)
_TURNS_TO_WHAT_WAS_FOUND = re.compile(
    r"\b(?:says?(?! nothing)|said|states?|reads?|only)\b|原文|写道|指出|[只仅称]|说(?!明)"
)


def quotations_in(prose: str) -> list[str]:
    """Those in quotation marks. A link's title is in quotation marks too."""
    quoted = re.findall(QUOTATION, re.sub(r"\]\(http[^)]*\)", "", prose))
    return [each[1:-1] for each in quoted if is_long_enough(each[1:-1])]


def is_long_enough(words: str) -> bool:
    return bool(_LONG_ENOUGH.search(words))


def is_a_callout(line: str) -> bool:
    """Whether a line of a block quotation starts the writer's own words: a note, or a credit."""
    return bool(_CALLOUT.match(line))


def without_search_words(sentence: str) -> str:
    """A note that something was not found quotes what was looked for, which no passage can hold."""
    own = re.sub(QUOTATION, lambda found: " " * len(found[0]), sentence)
    end = turn.start() if (turn := _TURNS_TO_WHAT_WAS_FOUND.search(own)) else len(own)
    return re.sub(QUOTATION, "…", sentence[:end]) + sentence[end:] if _NOT_FOUND.search(own, 0, end) else sentence
