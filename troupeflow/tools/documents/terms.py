"""The terms by which text is matched: stems of words, and characters and pairs of them where words have no spaces."""

import re
import unicodedata
from functools import lru_cache

import snowballstemmer  # type: ignore[import-untyped]

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_RUN = re.compile(f"([{UNSPACED}]+)|([^\\W_{UNSPACED}]+)")
_HAN = re.compile("[\u3400-\u9fff]")
_LOWER_CASE_WORD = re.compile(r"\b(?<!-)[a-z]{2,}\b(?!-)")
_ACCENT = re.compile("[\u0300-\u036f]")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_LONGEST_STEMMED = 40

_ENGLISH_FILLER = re.compile(
    r"""\b(?:a|about|also|am|an|and|any|are|as|at|be|been|being|but|by|can|could|did|do|does|for|from|had|has|have|he|her
    |him|his|how|i|if|in|into|is|it|its|many|me|much|my|of|on|or|our|please|she|should|so|some|than|that|the|their|them
    |there|these|they|this|those|to|up|was|we|were|what|when|where|which|who|whom|whose|why|will|with|would|you|your)\b
    |['’]s\b""",
    re.VERBOSE | re.IGNORECASE,
)
_CHINESE_FILLER = re.compile(
    "[是有在]?(?:为什么|什么时候|什么[是叫]|什么样?|多少|多久|哪[一里儿]?[个些种位年家项]?|怎么样?|怎样|如何|为何|何时|是否)|是?谁是?"
    "|(?<![功性智])能(?:不能|否)|(?<![社机])会不会|(?<!所)有没有|可不可以|要不要|是不是|请问|[吗呢]|(?<!目)的(?!确)"
)


def terms(text: str) -> list[str]:
    """Every term under which `text` can be found."""
    found: list[str] = []
    for unspaced, word in _runs(text):
        found += [*unspaced, *_pairs(unspaced)] if unspaced else [_stem(word)]
    return found


def units(text: str) -> list[str]:
    """The stems and the single characters of `text`, in order."""
    return [unit for unspaced, word in _runs(text) for unit in (unspaced or [_stem(word)])]


def has_name(text: str, name: str) -> bool:
    return f" {' '.join(units(name))} " in f" {' '.join(units(text))} "


def name_pattern(name: str) -> re.Pattern[str]:
    """Finds `name` as it is spelt, so that Teams is not found in "team". Case, and what joins its words, may differ."""
    words = r"[\s_.-]*".join(map(re.escape, re.findall(r"[^\s_.-]+", name) or [name]))
    before, after = ("(?<![a-z0-9])" if name[:1].isascii() else ""), ("(?![a-z])" if name[-1:].isascii() else "")
    return re.compile(before + words + after, re.IGNORECASE)


def keywords(query: str) -> list[str]:
    """The terms that make a text a hit for `query`. One Chinese character of a longer word is too little."""
    found: list[str] = []
    for unspaced, word in _runs(without_filler(query)):
        found += (_pairs(unspaced) or [unspaced]) if unspaced else [_stem(word)]
    telling = [term for term in found if len(term) > 1]
    return list(dict.fromkeys(telling or found))


def without_filler(query: str) -> str:
    return content_of(query) or query


def content_of(query: str) -> str:
    """`query` without its question words and particles. `IT` and `WHO` are names, and stay."""
    rest = _ENGLISH_FILLER.sub(lambda word: word[0] if _is_acronym(word[0], query) else " ", query)
    # "How much money" is how a price is asked for, and never how it is stated.
    rest = rest.replace("多少钱", " 价格 ")
    words = re.findall(r"\w+(?:[-.+#/]\w+)*[+#]*", _CHINESE_FILLER.sub(" ", _THOUSANDS_COMMA.sub("", rest)))
    return " ".join(words)


def is_chinese(text: str) -> bool:
    """Whether the sentences are Chinese. Names in the other script, which Latin letters capitalise, do not count."""
    return len(_HAN.findall(text)) > 2 * len(_LOWER_CASE_WORD.findall(text)) and not re.match(
        r"[A-Z][a-z]+ .* and ", text
    )


def width(text: str) -> int:
    """A length that is fair to both scripts: a Chinese character says about as much as three letters."""
    return len(text.encode(errors="replace"))


def _is_acronym(word: str, query: str) -> bool:
    return len(word) > 1 and word.isupper() and not query.isupper()


def _runs(text: str) -> list[tuple[str, str]]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _RUN.findall(_THOUSANDS_COMMA.sub("", text).casefold())


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    if len(word) > _LONGEST_STEMMED or not word.isalpha() or word == "windows":  # Mostly the name, and no plural.
        return word
    # A stemmer keeps its word in itself, so threads cannot share one.
    stem: str = snowballstemmer.stemmer("english").stemWord(word)
    return stem
