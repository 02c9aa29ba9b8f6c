"""Reads the citations in a text as models write them, and finds the passage that each names."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from string import punctuation
from urllib.parse import quote, unquote

from troupeflow.state.sources import Source
from troupeflow.tools.citations.report import UNSUPPORTED, Citation, Mark, Part

SLOT = r"⸢\d+⸣"
FENCE = r"(?P<fence>^[ ]*(?P<ticks>```+|~~~+)[^`\n]*\n(?s:.*?)(?:^[ ]*(?P=ticks)|(?P<unclosed>\Z)))"
_NO_SLOTS = str.maketrans("⸢⸣", "⌈⌉")
_SHORTEST_ID = 6
_A_FEW = 5
_ID = r"(?<![a-z0-9])S[0-9a-f]{6,12}(?![a-z0-9])"
_ID_IN_A_GROUP = re.compile(
    r"(?<![a-z0-9])(?:S[0-9a-f]{6,}|S\d[0-9a-z]*|S(?=[a-z]*\d)(?-i:[0-9a-z]+)|[0-9a-f]{6,12})(?![a-z0-9])", re.I
)
# Parentheses may hold one level, as Wikipedia's addresses do.
_URL = r"""https?://(?:[^\s<>()\[\]`"“”‘’（）【】《》，。；：、！？\\|]|\\[_~*]|\([^\s()]*\))+"""
_ADDRESS = re.compile(rf"(?P<opening>\]\(|<)?(?P<url>{_URL})", re.IGNORECASE)
_SURELY_OF_A_URL = re.compile(r"(?:[!-~]|(?<=[/=#])(?:[^!-~]+(?=/)|.))*")
_CITATION = re.compile(
    rf"""
      \\\[(?P<over_escaped>{_ID})\\\]
    | (?P<text>\\.)
    | (?P<unsupported>{re.escape(UNSUPPORTED)})
    | {FENCE}
    | (?P<code>`[^`\n]+`)
    | \[(?P<label>[^\[\]\n]{{0,300}})\]\(<?(?P<target>{_URL})>?(?:[ ]"[^"\n]*")?\)
    | <(?P<autolink>{_URL})>
    | (?P<url>{_URL})
    | \[\[(?P<double>[^\[\]\n]{{1,300}})\]\]
    | [\[【［〔](?P<group>[^\[\]【】［］〔〕\n]{{1,300}})[\]】］〕]
    | [(（](?P<aside>{_ID}(?:[ ,;，；、]+{_ID})*)[)）]
    | (?P<bare>{_ID})
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_NUMBERS = re.compile(r"(?:\^|source |ref\.? |来源 ?)?[1-9]\d{0,2}(?: ?[,，、;–-] ?[1-9]\d{0,2})*(?:†.*)?", re.I)
_BEFORE_AN_INDEX = re.compile(r"(?:[A-Za-z_][A-Za-z0-9_]*(?:\(\)|\[\w*\])*|= ?)\Z")
_AN_ARRAY = re.compile("arg[sv]|ARGV|arr|[a-z]")
_BEFORE_A_VALUE = re.compile(
    r"(?:\b(?:in|of|on|is|are|was|be|to|from|over|within|as|and|or|range|interval|list|array|returns?|gives?)"
    r"|^|[:：∈为是在]|区间|范围|返回) ?\Z",
    re.I,
)
_AFTER_A_CLAIM = re.compile(r" ?(?:[.,;。，；|\[]|$)", re.MULTILINE)
_ENDS_A_SENTENCE = re.compile(r"(?:\[\d+\])*[.。](?:\s|$)")
_NAMES_A_FILE = re.compile(
    r"(?:source|来源) ?[:：]\W*(?:\S*/)?(?P<name>[\w-]+\.(?:pdf|docx?|xlsx?|pptx?|md|txt))", re.I
)
_RAISED = re.compile(rf"<sup>((?:[ ,]*{SLOT})+) *</sup>(?=(\()?)")
_WRAPPED = re.compile(r"```(?:markdown|md)\s*\n(?P<report>(?:(?!```).)*)```", re.DOTALL)
_AROUND_IDS = re.compile(r"†.*|\b(?:sources?|refs?|see|cite|id|and)\b|来源|参见|和|[\s^#*`,;:，；：、&]+", re.I)
# A bracket before a parenthesis makes a link, and one that opens a line before a colon defines one.
_WOULD_LINK = re.compile(r"[^\]】\n]*[\]】]+\(|^[^\]】\n]*[\]】]+:", re.MULTILINE)
_OWN_LIST = re.compile(
    r"^[#* ]*(?:sources|references|citations|(?:资料|信息|参考|引用)?来源|参考(?:资料|文献))[*:： ]*\n",
    re.I | re.MULTILINE,
)


class References:
    """Puts a slot, such as `⸢0⸣`, where each citation stood, so that no text can pass for one."""

    def __init__(self, sources: Sequence[Source], redirects: Mapping[str, str], *, numbers_cite: bool) -> None:
        self.passages: list[Source] = []
        """Those that are cited, in order."""
        self.pages: dict[int, list[Source]] = {}
        self._numbers_cite, self._sources = numbers_cite, sources
        self._by_start: dict[str, list[Source]] = {}
        self._by_url: dict[str, list[Source]] = {}
        for source in {source.id: source for source in sources}.values():
            self._by_start.setdefault(source.id[1:][:_SHORTEST_ID], []).append(source)
            self._by_url.setdefault(_page_key(source.location), []).append(source)
        led_to = [(_page_key(url), self._by_url.get(_page_key(end), [])) for url, end in redirects.items()]
        for key, page in led_to:
            self._by_url[key] = list(dict.fromkeys([*self._by_url.get(key, ()), *page]))
        self._quoted_urls = {_page_key(url) for source in sources for url in re.findall(_URL, str(source))}
        self._slots: dict[Citation | Mark, int] = {}
        self._filling: list[Citation | Mark] = []
        self._numbers: dict[Source, int] = {}

    def slotted(self, text: str) -> str:
        text = text.translate(_NO_SLOTS)
        if (wrapped := _WRAPPED.search(text)) and _is_the_report(wrapped):
            text = text[: wrapped.start()] + wrapped["report"] + text[wrapped.end() :]
        body = _RAISED.sub(lambda found: found[1] + "\\" * bool(found[2]), _CITATION.sub(self._replace, text))
        return self._without_own_list(body) if self.passages else body

    def parts(self, slotted: str) -> list[Part]:
        pieces = enumerate(re.split("[⸢⸣]", slotted))
        return [self._filling[int(piece)] if at % 2 else piece for at, piece in pieces if piece]

    def behind(self, number: int) -> list[Source]:
        """What a number stands for: its passage, or all those of a page that was cited by its address."""
        return self.pages.get(number, [self.passages[number - 1]])

    def with_encoded_urls(self, text: str) -> str:
        """With each URL in ASCII, so that Chinese in its path does not seem to end it."""

        def encoded(found: re.Match[str]) -> str:
            url = found[0] if found["opening"] else self._url_in(found[0])
            return quote(url, safe=punctuation, errors="replace") + found[0][len(url) :]

        return _ADDRESS.sub(encoded, text)

    @cached_property
    def _texts(self) -> list[str]:
        return [f"{source.location} {source.title} {source.text}" for source in self._sources]

    def _replace(self, found: re.Match[str]) -> str:
        whole = found[0]
        if found["unsupported"]:
            return self._slot(Mark(kind="unsupported"))
        if found["fence"] or found["code"]:
            return self._code(found)
        if found["target"]:
            if self._numbers_cite and _NUMBERS.fullmatch(found["label"]):  # In `[1](address)`, the address cites.
                return self._after_url(found["target"]).strip() or f"<{found['target']}>"
            if marks := self._group(found["label"]):
                return marks + ("" if self._is_known(found["target"]) else self._flag(found["target"]))
            return whole + self._after_url(found["target"])
        if url := found["autolink"]:
            return whole + self._after_url(url)
        if found["url"]:
            url = self._url_in(whole)
            return url + self._after_url(url) + _CITATION.sub(self._replace, whole[len(url) :])
        if maybe := found["bare"] or found["over_escaped"]:
            return self._mark(maybe) if self._source(maybe) else whole
        if inside := found["double"] or found["group"] or found["aside"]:
            is_numbered = self._is_numbered(found, inside.strip())
            if marks := self._flag(inside.strip()) if is_numbered else self._group(inside) or self._invented(inside):
                return marks + ("\\" if _WOULD_LINK.match(found.string, found.start()) else "")
            start = whole.index(inside, 1)
            return whole[:start] + _CITATION.sub(self._replace, inside) + whole[start + len(inside) :]
        return whole

    def _code(self, found: re.Match[str]) -> str:
        """Numbers and URLs in code are not citations, but some models put their ids, or a whole report, in it."""
        code = found[0]
        if (
            found["code"]
            and re.search(_ID, code, re.I)
            and not _AROUND_IDS.sub("", re.sub(rf"(?i){_ID}|[\[\]]", "", code))
        ):
            return self._group(re.sub(r"[`\[\]]", " ", code))
        code = re.sub(rf"(?i)\[({_ID}(?:[ ,;]+{_ID})*)\]", lambda ids: self._group(ids[1]), code)
        return code if found["unclosed"] is None else f"{code}\n{found['ticks']}"

    def _group(self, inside: str) -> str:
        """The marks for what stood in brackets, or nothing if that was no citation."""
        ids = [each for each in _ID_IN_A_GROUP.findall(inside) if each[0] in "Ss" or self._source(each)]
        if not ids:
            return ""
        rest = inside
        for each in ids:
            rest = rest.replace(each, "")
        has_more = bool(_AROUND_IDS.sub("", rest))
        if has_more and not re.search(_ID, inside, re.I):
            return ""
        marks = "".join(dict.fromkeys(map(self._mark, ids)))
        return f"{marks} ({_CITATION.sub(self._replace, rest.strip(' ,;:，；：、'))})" if has_more else marks

    def _invented(self, inside: str) -> str:
        """The mark for "Source: report.pdf", if no passage has that name. An address is checked by itself."""
        named = _NAMES_A_FILE.match(inside) if self._numbers_cite and "://" not in inside else None
        is_known = not named or any(named["name"].lower() in text.lower() for text in self._texts)
        return "" if is_known else self._flag(inside)

    def _is_numbered(self, found: re.Match[str], inside: str) -> bool:
        """Whether numbers in brackets are a model's own citation, and not an index or an interval."""
        if not self._numbers_cite or not _NUMBERS.fullmatch(inside):
            return False
        if found[0][0] != "[" or not inside[0].isdigit():
            return True
        before = found.string[max(found.start() - 40, 0) : found.start()]
        if indexed := _BEFORE_AN_INDEX.search(before):
            # "A free plan[1]." cites, unless the passages index that name, or the text has an index inside a sentence.
            word = indexed[0].partition("[")[0]
            if not (word.isalpha() and inside.isdigit() and _ENDS_A_SENTENCE.match(found.string, found.end())):
                return False
            return not (
                _AN_ARRAY.fullmatch(word)
                or _has_an_index(found.string)
                or any(f"{word}[" in text for text in self._texts)
            )
        if inside.isdigit():
            return True
        ends_a_claim = _AFTER_A_CLAIM.match(found.string, found.end()) and not _BEFORE_A_VALUE.search(before)
        return bool(ends_a_claim) and max(map(int, re.findall(r"\d+", inside))) <= max(len(self._sources), _A_FEW)

    def _source(self, cited: str) -> Source | None:
        """Stored runs cite ids by their start, and models cut them short."""
        digits = cited.lower().removeprefix("s")
        fitting = [each for each in self._by_start.get(digits[:_SHORTEST_ID], ()) if each.id[1:].startswith(digits)]
        return fitting[0] if len(fitting) == 1 else None

    def _mark(self, cited: str) -> str:
        source = self._source(cited)
        return self._number(source) if source else self._flag(cited)

    def _number(self, source: Source) -> str:
        if source not in self._numbers:
            self.passages.append(source)
            self._numbers[source] = len(self.passages)
        return self._slot(Citation(number=self._numbers[source]))

    def _flag(self, cited: str) -> str:
        return self._slot(Mark(kind="unknown_source", about=cited))

    def _slot(self, filling: Citation | Mark) -> str:
        if filling not in self._slots:
            self._slots[filling] = len(self._filling)
            self._filling.append(filling)
        return f"⸢{self._slots[filling]}⸣"

    def _url_in(self, run: str) -> str:
        """Chinese puts no space after a URL, and a sentence's last mark is no part of it."""
        whole = re.sub(r"(?<!\\)[.,;:!?'*_]+$", "", run)
        return whole if self._is_known(whole) else _SURELY_OF_A_URL.findall(whole)[0]

    def _is_known(self, url: str) -> bool:
        return _page_key(url) in self._by_url or _page_key(url) in self._quoted_urls

    def _after_url(self, url: str) -> str:
        if page := self._by_url.get(_page_key(url)):
            slot = self._number(page[0])
            self.pages[self._numbers[page[0]]] = page
            return " " + slot
        return "" if self._is_known(url) else " " + self._flag(url)

    def _without_own_list(self, body: str) -> str:
        """A model's own closing list would stand twice. It stays if it holds anything but known sources."""
        headings = list(_OWN_LIST.finditer(body))
        lines = body[headings[-1].end() :].split("\n") if headings else []
        lines = [line for line in lines if line.strip()]
        is_known = not any(isinstance(part, Mark) for line in lines for part in self.parts(line))
        if lines and is_known and all(re.match(rf"[-*\d. ]*{SLOT}", line) for line in lines):
            return body[: headings[-1].start()]
        return body


def _is_the_report(block: re.Match[str]) -> bool:
    """A line such as "Here is the report:" may stand around it. Inside a report, such a block is an example."""
    around = block.string.replace(block[0], "").strip()
    is_a_lead = around.count("\n") < 4 and len(around) < 300 and not re.search(_ID, around, re.I)
    return not around or (is_a_lead and bool(re.search(_ID, block[0], re.I)))


@lru_cache(maxsize=1)
def _has_an_index(text: str) -> bool:
    return bool(re.search(r"[A-Za-z]\[\d+\] [a-z=]", text))


def _page_key(url: str) -> str:
    """A fragment is a place in a page, but in a site's `#/plans` or `#!plans` it names the page."""
    page, fragment, *_ = (unquote(part).rstrip("/.,;:!?'*_") for part in f"{url}#".replace("\\", "").split("#", 2))
    fragment = re.sub(r"\?id=[^&]*$", "", fragment)  # Docsify's own form of a place in a page.
    return re.sub(r"^https?://(www\.)?", "", page) + (f"#{fragment}" if fragment.startswith(("/", "!")) else "")


def without_references(text: str) -> str:
    return re.sub(f"{_URL}|{_ID}", "", text, flags=re.IGNORECASE)
