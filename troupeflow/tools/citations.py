"""Turns the source ids in a report into numbers and a list, and flags the citations that no search returned."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote, unquote

from troupeflow.state.sources import Source
from troupeflow.tools.documents.passages import HEADING_SEPARATOR
from troupeflow.tools.documents.terms import is_chinese
from troupeflow.tools.escaping import escaped

_ID = r"(?<![a-z0-9])S[0-9a-f]{6}(?![a-z0-9])"
_ID_IN_A_GROUP = re.compile(r"(?<![a-z0-9])(?:S[0-9a-f]{6}|S(?=[a-z]*\d)[0-9a-z]+|[0-9a-f]{6})(?![a-z0-9])", re.I)
# Parentheses may hold one level, as Wikipedia's addresses do.
_URL = r"""https?://(?:[^\s<>()\[\]`"“”‘’（）【】《》，。；：、！？\\|]|\\[_~*]|\([^\s()]*\))+"""
_CITATION = re.compile(
    rf"""
      \\\[(?P<over_escaped>{_ID})\\\]
    | (?P<text>\\.)
    | (?P<fence>^[ ]*(?P<ticks>```+|~~~+)[^`\n]*\n(?s:.*?)(?:^[ ]*(?P=ticks)|(?P<unclosed>\Z)))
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
_AROUND_IDS = re.compile(r"†.*|\b(?:sources?|refs?|see|cite|id|and)\b|来源|参见|和|[\s^#*`,;:，；：、&]+", re.I)
# A bracket before a parenthesis makes a link, and one that opens a line before a colon defines one.
_WOULD_LINK = re.compile(r"[^\]】\n]*[\]】]+\(|^[^\]】\n]*[\]】]+:", re.MULTILINE)
_OWN_LIST = re.compile(
    r"^[#* ]*(?:sources|references|citations|(?:资料|信息|参考|引用)?来源|参考(?:资料|文献))[*:： ]*\n",
    re.I | re.MULTILINE,
)


@dataclass(frozen=True)
class _Words:
    heading: str
    page: str
    flag: str
    warning: str


_ENGLISH = _Words("Sources", ", page {}", "⚠ unverified", "No search returned these, so they may be invented: ")
_CHINESE = _Words("来源", "，第 {} 页", "⚠ 未核实", "以下引用不在任何搜索结果中，可能是编造的：")


def cite(text: str, sources: Sequence[Source]) -> str:
    """`text` as Markdown with `[1]` for each source's id, and the list of those cited.

    An id, a number or a URL that is not among `sources` is flagged where it stands, and again below the list.
    """
    prose = re.sub(f"{_URL}|{_ID}", "", text, flags=re.IGNORECASE)
    return _Report(sources, _CHINESE if is_chinese(prose) else _ENGLISH).render(text)


class _Report:
    def __init__(self, sources: Sequence[Source], words: _Words) -> None:
        self._words = words
        self._by_id = {source.id.lower(): source for source in sources}
        self._by_url = {_page_key(source.location): source for source in reversed(sources)}
        self._quoted_urls = {_page_key(url) for source in sources for url in re.findall(_URL, str(source))}
        self._titles: dict[tuple[str, int | None], list[str]] = {}
        self._unverified: dict[str, None] = {}

    def render(self, text: str) -> str:
        body = _CITATION.sub(self._replace, text)
        parts = []
        if self._titles:
            body = self._without_own_list(body)
            parts += [f"## {self._words.heading}", "\n".join(self._list())]
        if self._unverified:
            parts.append(f"> ⚠ {self._words.warning}{', '.join(f'`{each}`' for each in self._unverified)}")
        return "\n\n".join([body.rstrip(), *parts]) + "\n" if parts else body

    def _replace(self, found: re.Match[str]) -> str:
        whole = found[0]
        if found["fence"] or found["code"]:
            return self._code(found)
        if found["target"]:
            if marks := self._group(found["label"]):
                return marks + ("" if self._is_known(found["target"]) else self._flag(found["target"]))
            return whole + self._after_url(found["target"])
        if url := found["autolink"]:
            return whole + self._after_url(url)
        if found["url"]:
            url = self._url_in(whole)
            return url + self._after_url(url) + _CITATION.sub(self._replace, whole[len(url) :])
        if maybe := found["bare"] or found["over_escaped"]:
            return self._mark(maybe) if maybe.lower() in self._by_id else whole
        if inside := found["double"] or found["group"] or found["aside"]:
            if marks := self._group(inside):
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
        ids = [each for each in _ID_IN_A_GROUP.findall(inside) if each[0] in "Ss" or f"s{each.lower()}" in self._by_id]
        if not ids:
            return self._flag(inside.strip()) if _NUMBERS.fullmatch(inside.strip()) else ""
        rest = inside
        for each in ids:
            rest = rest.replace(each, "")
        has_more = bool(_AROUND_IDS.sub("", rest))
        if has_more and not re.search(_ID, inside, re.I):
            return ""
        marks = "".join(dict.fromkeys(map(self._mark, ids)))
        return f"{marks} ({_CITATION.sub(self._replace, rest.strip(' ,;:，；：、'))})" if has_more else marks

    def _mark(self, cited: str) -> str:
        source = self._by_id.get("s" + cited.lower().removeprefix("s"))
        return self._number(source) if source else self._flag(cited)

    def _number(self, source: Source) -> str:
        """The passages of one file, or of one page where there are pages, share a number."""
        place = source.location, source.page
        self._titles.setdefault(place, []).append(source.title)
        return f"[{list(self._titles).index(place) + 1}]"

    def _list(self) -> Iterator[str]:
        for number, ((location, page), titles) in enumerate(self._titles.items(), 1):
            is_url = location.startswith(("http://", "https://"))
            place = f"<{quote(location, safe=':/?#@!$&()*+,;=%~')}>" if is_url else escaped(location)
            place += "" if page is None else self._words.page.format(page)
            yield f"{number}. " + " — ".join(filter(None, [escaped(_sections(titles)), place]))

    def _flag(self, cited: str) -> str:
        self._unverified["".join(filter(str.isprintable, cited.replace("`", "")))] = None
        return f"[{self._words.flag}]"

    def _url_in(self, run: str) -> str:
        """Chinese puts no space after a URL, and a sentence's last mark is no part of it."""
        whole = re.sub(r"(?<!\\)[.,;:!?'*_]+$", "", run)
        return whole if self._is_known(whole) else re.split("(?<![/=#])[^\x00-\x7f]", whole)[0]

    def _is_known(self, url: str) -> bool:
        return _page_key(url) in self._by_url or _page_key(url) in self._quoted_urls

    def _after_url(self, url: str) -> str:
        if source := self._by_url.get(_page_key(url)):
            return " " + self._number(source)
        return "" if self._is_known(url) else " " + self._flag(url)

    def _without_own_list(self, body: str) -> str:
        """A model's own closing list would stand twice. It stays if it holds anything but known sources."""
        headings = list(_OWN_LIST.finditer(body))
        lines = body[headings[-1].end() :].split("\n") if headings else []
        lines = [line for line in lines if line.strip()]
        if lines and all(re.match(r"[-*\d. ]*\[\d+\]", line) and self._words.flag not in line for line in lines):
            return body[: headings[-1].start()]
        return body


def _page_key(url: str) -> str:
    return re.sub(r"^https?://(www\.)?", "", unquote(url.partition("#")[0].replace("\\", ""))).rstrip("/.,;:!?'*_")


def _sections(titles: list[str]) -> str:
    """The headings under which passages stood, with the document's own said once."""
    under: dict[str, dict[str, None]] = {}
    for title in filter(None, titles):
        top, _, section = title.partition(HEADING_SEPARATOR)
        under.setdefault(top, {})[section] = None
    listed = ((top, ", ".join(filter(None, sections))) for top, sections in under.items())
    return "; ".join(top + HEADING_SEPARATOR + sections if sections else top for top, sections in listed)
