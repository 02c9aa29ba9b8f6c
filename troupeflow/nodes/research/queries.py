"""What to search for, to do a task."""

import re
from typing import NamedTuple

from troupeflow.nodes.extractive.goal_parts import goal_parts, plain_name

# Tavily takes 400 characters.
_LONGEST_QUERY = 400
_LONGEST_TASK = 4000
_ORDER = re.compile(
    r"^(?:(?:search|look up|find|gather|collect|identify)(?: for| out)?(?: the)?\b|搜索|查找|查询|检索|收集)[:： ]*",
    re.I,
)


class Query(NamedTuple):
    text: str
    about: str = ""
    """The thing that it asks about, so that another's passages do not pass for its own."""
    aspects: tuple[str, ...] = ()


def queries_for(task: str) -> list[Query]:
    """One for each question in `task`, and each thing that it compares."""
    parts = goal_parts(_ORDER.sub("", task.strip()[:_LONGEST_TASK]) or task)
    return [
        Query(
            " ".join([part.text, *part.aspects])[:_LONGEST_QUERY],
            plain_name(part.text) if part.compared else "",
            tuple(part.aspects),
        )
        for part in parts
    ]


def things_compared(task: str) -> list[str]:
    return [query.about for query in queries_for(task) if query.about]
