"""What to search for, to do a task."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import NamedTuple

from troupeflow.nodes.extractive.goal_parts import AND, plain_name
from troupeflow.nodes.extractive.product_names import as_documented
from troupeflow.tools.documents.terms import content_of, name_pattern

# Tavily takes 400 characters.
_LONGEST_QUERY = 400
_LONGEST_TASK = 4000
_ORDER = re.compile(
    r"^(?:(?:search|look up|find|gather|collect|identify)(?: for| out)?(?: the)?\b|搜索|查找|查询|检索|收集)[:： ]*",
    re.I,
)
_BETWEEN_TOPICS = re.compile(rf"{AND.pattern}|[:;()：；（）。]|\b(?:including|such as)\b|包括", re.I)
# How planners word a step, around its topics.
_PADDING = re.compile(
    r"^(?:research|investigate|analy[sz]e|summari[sz]e|review|extract|consider|(?:I|we) (?:care about|need|want)"
    r"|从?文档中\w\w|调研|并(?:整理|总结)\w*)|['’]s\b"
    r"|\b(?:information|details|documentation) (?:on|about|for)\b"
    r"|(?:等|方面的?|相关的?)(?:资料|信息|内容)$|等$|^在(?!线)",
    re.I,
)
_MOST_TOPICS = 8
OVERVIEW = "overview"
# Not "security features" or 定位功能, which are topics.
_A_GENERAL_TOPIC = re.compile(
    r"(?i)(?:(?:main|key|core|basic|general|product) )*(?:overview|introduction|features|capabilities|facts)"
    r"|(?:产品|主要|核心|基本|功能)*(?:概[况述览]|简介|介绍|功能(?:列表)?|特[性点])|项目[简介][介绍]|产品定位|基本信息|调研报告"
)


class Query(NamedTuple):
    text: str
    about: str = ""
    """The thing that it asks about, so that another's passages do not pass for its own."""
    aspects: tuple[str, ...] = ()
    narrower: tuple[tuple[str, str], ...] = ()
    """The things and topics that it names, in pairs. In a folder, each gets a search of its own too."""


def queries_for(task: str, things: Sequence[str] = (), documents: Collection[PurePath] = ()) -> list[Query]:
    """One for each question in `task`, and each thing that it compares. `things` are those of the whole job.

    `documents` are paths in the searched folders.
    """
    parts = as_documented(_ORDER.sub("", task.strip()[:_LONGEST_TASK]) or task, documents)
    # A task may name a product without comparing it, and in another sentence than its topics.
    folders = sorted({path.parts[0] for path in documents if len(path.parts) > 1})
    compared = [plain_name(part.text) for part in parts if part.compared]
    of_the_task = _named(task[:_LONGEST_TASK], things or compared or folders)
    return [
        Query(
            " ".join([part.text, *part.aspects])[:_LONGEST_QUERY],
            plain_name(part.text) if part.compared else "",
            tuple(part.aspects),
            () if part.compared else _pairs(part.text, _named(part.text, of_the_task) or of_the_task),
        )
        for part in parts
    ]


def is_general(topic: str) -> bool:
    return bool(_A_GENERAL_TOPIC.fullmatch(topic))


def _named(text: str, things: Sequence[str]) -> list[str]:
    return [thing for thing in things if name_pattern(thing).search(text)]


def _pairs(query: str, things: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """In one search for "Acme's price, safety and speed", the topic with most written about it takes every place."""
    if not things:
        return ()
    names = (name_pattern(thing).pattern for thing in sorted(things, key=len, reverse=True))
    rest = re.sub("(?i)" + "|".join(names), " ", query)
    topics = [words for piece in _BETWEEN_TOPICS.split(rest) if (words := content_of(_PADDING.sub(" ", piece.strip())))]
    pairs = tuple((thing, topic) for topic in topics[:_MOST_TOPICS] or [OVERVIEW] for thing in things)
    # Alone, it adds nothing to a query that has the name.
    return () if len(pairs) == 1 and _named(query, things) and not is_general(pairs[0][1]) else pairs


def things_compared(task: str, documents: Collection[PurePath] = ()) -> list[str]:
    return list(dict.fromkeys(query.about for query in queries_for(task, (), documents) if query.about))
