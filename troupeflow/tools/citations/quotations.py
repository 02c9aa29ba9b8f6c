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
# These read a sentence in which each quotation is masked: a "<", and a ">" for each further character.
_WORDS = r"(?:<>++(?:[ ,，、*]|or|and|[和或与及]){0,6}(?=<)){0,8}+<>++"
_A_TERM = r"(?:(?:the |an? )?(?:exact )?(?:phrase|term|word|keyword)s? |关键[词字])?[ *]{0,3}"
_NOTHING = r"(?:nothing|no (?:\w+ )?(?:results?|passages?|information|match(?:es)?|mentions?|hits))"
_NOT_FOUND = (
    r"(?:(?:未能?|没有?)(?:明确|直接|具体|详细)?(?:[找查搜]到|[检搜]索到|提[及到]|说明|给出|介绍|涉及)"
    r"|[找查搜]不到|(?:无|没有)(?:相关)?结果)"
)
_NOT_SEARCHED = r"(?:未|没有?)[搜检]索过?"
_SEARCH_WORDS = re.compile(
    rf"""(?: ^[*_ ]{{0,3}}(?:not[ ](?:found|searched)|{_NOT_FOUND}|{_NOT_SEARCHED})[*_]{{0,2}}[:：]
           | (?:\bnot|n['’]t|\bnever)[ ](?:[a-z]+ly[ ])?(?:mention|find|specify|describe|cover|search(?:ed)?[ ]for)
             (?:[ ]anything[ ](?:on|about|for))?
           | \b(?-x:{_NOTHING}(?: (?:was|were) found)? (?:of|for|on|about))
           | {_NOT_SEARCHED}
           | {_NOT_FOUND}(?:任何)?(?:[\w .-]{{0,30}}(?:关于|有关|[与对])|[a-z\d .-]{{1,30}}的)?
         )[ ]?(?-x:{_A_TERM}){_WORDS}
    | (?-x:(?:\bsearch(?:e[sd]|ing)?(?: for)? |[搜检]索了?|查[询找]了?){_A_TERM}){_WORDS}
      (?=(?-x:[^<;；]{{0,20}}(?:\b{_NOTHING}\b|{_NOT_FOUND})))
    | (?:^|(?<=[,;，；的]))[ ]?(?-x:{_A_TERM}){_WORDS}[ *]{{0,3}}
      (?:(?:is|are|was|were)[ ]not[ ](?:found|mentioned|searched)\b(?![ ]to\b)|(?:在\w{{1,10}}中)?[均都]?{_NOT_FOUND})
    """,
    re.VERBOSE | re.IGNORECASE,
)
_A_CONDITION = re.compile(r"\W*(?:if\b|when\b|如果|若|当(?!前))", re.I)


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
    if _A_CONDITION.match(sentence):
        return sentence
    masked = re.sub(QUOTATION, lambda found: "<".ljust(len(found[0]), ">"), re.sub("[<>]", " ", sentence))
    looked_for = {at for note in _SEARCH_WORDS.finditer(masked) for at in range(*note.span())}
    return re.sub(QUOTATION, lambda found: "…" if found.start() in looked_for else found[0], sentence)
