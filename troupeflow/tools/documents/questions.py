"""What the wording of a question says about its answer."""

import re
from collections.abc import Set

from troupeflow.tools.documents.synonyms import synonyms
from troupeflow.tools.documents.terms import content_of, is_chinese, keywords, without_filler

# What a question asks for, and what a sentence that gives it looks like.
_KINDS = {
    "a number": (
        r"\bhow (?:many|much|long|old)\b|\bwhen\b|\bwhat (?:year|percent)|多少|多久|几|时候|何时|哪一?年",
        r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|hundred|thousand)\b|[两二三四五六七八九十百千万]",
    ),
    "a setting's figure": (r"\b(?:default|port|maximum|versions?)\b|默认|端口|版本", r"\d"),
    "a default": (r"\bdefault\b|默认", r"\bdefaults?(?::| is| to| value)|\bby default|默认"),
    "a list": (
        r"^(?:which|what) (?:\w+ ){0,2}\w+s (?:do|does|can|are)\b|哪些|哪几",
        r"、.*、|, [^,]{1,25},? (?:and|or) |; .*; |；.*；|, \w+, ",
    ),
}
_A_WORD = re.compile(r"[!-~À-ɏ]+|[^ !-~À-ɏ]+")
_WHETHER = re.compile(r"(?i)^(?:do|does|can|is|are|will)\b|是否|能否|吗")
# A mark that stands alone may be a wildcard, or a cell's unknown value.
_A_QUESTION = re.compile(
    r"(?i)(?:\S\?|？|[\u3400-\u9fff] \?|^(?:Q: )?(?:wh\w+|how|do|does|can|is|are)\b.* \?)(?: \([^()]*\))?$"
)
_A_REPLY = re.compile(
    r"(?:Answer|A|答)[:：]|(?:Yes|No)[,.!]|(?:是的|不是|不?[能会]|不?可以|不?支持|不?需要|没?有)[，。！]"
)
_WHETHER_IT_HAS = re.compile(r"(?<=\w )(?<!the )(?:support|offer|provide)(?= (?!for\b)\w|\?|$)|支持(?=哪|什么|\w+吗)")
_A_FEATURE = re.compile(
    r"^(?:Do(?:es)?|Can) (?:\S+ ){1,3}?(?:support|offer|provide|have|include|run on|work with) "
    r"(?:an? |any |support for )?((?:[^\s,?]+ ?){1,3})\??$"
    r"|(?:(?<=是否)|(?=.*吗))(?:支持|提供) ?([^，、？?吗]{2,20})吗?[？?]?$",
    re.IGNORECASE,
)
_AFTER_A_FEATURE = re.compile(
    r"(?: (?:too|yet|now|as well|at all|by default|natively|directly|automatically|support|features?|storage|servers?"
    r"|backends?|files?)|[呢么啊]|功能)+$"
)
# Any manual has these words in many places, mostly in another sense than a question about the whole product means.
_GENERAL = re.compile(
    r"(?i)\b(?:ma[dk]es?|created?|wrote|written|develop(?:s|ed)|maintains?|works?|uses?|get|help|show|examples?|new"
    r"|costs?|alternatives?|latest|versions?|language|platforms?|system|requirements|supports?|upgrade|configure|secure"
    r"|report|bugs?|documentation|started|free|open.source|limitations|drawbacks)\b"
    r"|开发|作者|工作|原理|[要使在]?用|公司|给我|一个|例子|示例|替代品?|最?新|功能|版本|语言|写|支持|操作系统|升级|配置|安全"
    r"|入门|上手|免费|是?开源|有?缺点|局限性?"
)
_WHO_OR_WHY = re.compile(r"(?i)^(?:who|why)\b|谁|为什么")


def general_words(question: str, heading: str) -> list[str]:
    """Those of "Who makes Acme?", which has only a name besides. A section with this `heading` may still answer it."""
    asked = content_of(question)
    is_headed = set() < {*keywords(heading)} <= {*keywords(asked), *synonyms(asked)}
    has_a_topic = len(_GENERAL.sub(" ", asked).split()) > 1
    return [] if has_a_topic or (is_headed and not _WHO_OR_WHY.search(question)) else _GENERAL.findall(asked)


def kinds_given(question: str, sentence: str) -> int:
    """How many of the kinds of thing that `question` asks for are in `sentence`."""
    asked = (gives for asks, gives in _KINDS.values() if re.search(asks, question, re.IGNORECASE))
    return sum(bool(re.search(gives, sentence, re.IGNORECASE)) for gives in asked)


def is_a_question(text: str) -> bool:
    return bool(_A_QUESTION.search(text))


def is_a_reply(sentence: str) -> bool:
    return bool(_A_REPLY.match(sentence))


def replies_to(title: str, sentence: str) -> bool:
    return is_a_question(title) and is_a_reply(sentence)


def asks_whether(question: str) -> bool:
    return bool(_WHETHER.search(question))


def feature_in(question: str) -> str:
    """What "Does Acme support …?" asks for, if that is one thing."""
    found = _A_FEATURE.search(question)
    feature = _AFTER_A_FEATURE.sub("", (found[1] or found[2]).strip()) if found else ""
    return feature if keywords(feature) and not re.search(r"\b(?:and|or)\b|[和与或]", feature) else ""


def without_its_verb(question: str) -> str:
    """In "Does Acme support tapes?", the verb would find everything else that it supports."""
    return _WHETHER_IT_HAS.sub(" ", question)


def words_without(question: str, known: Set[str]) -> list[str]:
    """Its words that have none of these terms. A Chinese one is what stands between the known pairs of characters."""
    text = without_filler(question)
    pairs = {at for at in range(len(text) - 1) if text[at : at + 2] in known and is_chinese(text[at])}
    rest = "".join(" " if pairs & {at - 1, at} else each for at, each in enumerate(text))
    return [word for word in _A_WORD.findall(rest) if known.isdisjoint(keywords(word))]


def names_in(question: str) -> list[str]:
    words = _A_WORD.findall(without_filler(question))
    # Chinese has no capitals, but it puts the subject first.
    names = [*filter(is_chinese, words[:1]), *(word for word in words if _is_spelt_as_a_name(word, question))]
    return list(dict.fromkeys(names))


def _is_spelt_as_a_name(word: str, question: str) -> bool:
    """It has a capital, other than the sentence's first. Among Chinese, any word in letters is one."""
    letters = word[1:] if question.startswith(word + " ") else word
    return letters != letters.lower() or (letters != letters.upper() and is_chinese(question))
