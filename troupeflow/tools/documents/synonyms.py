"""The few things that tasks ask for in one word, and documents state in another."""

import re

from troupeflow.tools.documents.terms import keywords

SYNONYMS = [
    frozenset(keywords(words))
    for words in (
        "price cost fee cheap cheaper expensive 价格 定价 收费 费用 售价 便宜",
        "strength advantage pros 优势 优点 亮点",
        "weakness drawback disadvantage cons 不足 缺点 劣势 短板 局限",
        "license licence 许可证",
    )
]
# Unlike those above, each of these can stand for the others in any sentence.
_SAME_THINGS = [
    names.split(", ")
    for names in (
        "platform, operating system, 操作系统",
        "high availability, HA, 高可用",
        "GUI, graphical user interface, 图形界面",
        "TLS, SSL",
        "plugin, plug-in, 插件",
        "告警, 报警",
        "license, licence, 许可证, 开源协议",
        "async, asyncio, asynchronous",
        "type hints, type annotations",
        "verification, verify",
    )
]
# In a program's manual, a bare $1 is a variable.
_MONEY = re.compile(
    r"(?i)[€£¥￥]\s?\d|\d ?(?:[美欧万]?元(?![素组数])|USD|EUR|dollars|euros)|\$\s?\d[.,]?\d"
    r"|\$\d(?:/| (?:per|an?|each) )|\b(?:costs?|pay|pric\w+|charges?|fees?|plans?|starts? at)\b.* \$\d"
)


def synonyms(text: str) -> set[str]:
    return {term for group in SYNONYMS if not group.isdisjoint(keywords(text)) for term in group}


def other_names(name: str) -> list[str]:
    words = keywords(name)
    return [
        each for names in _SAME_THINGS if words in map(keywords, names) for each in names if keywords(each) != words
    ]


def states_a_price(sentence: str) -> bool:
    return bool(_MONEY.search(sentence))
