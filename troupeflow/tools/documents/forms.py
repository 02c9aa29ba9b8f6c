"""Tells a form, in which each value stands beside its label, from a table with a header."""

import re
from itertools import groupby, pairwise

# By its shape alone, "Buyer | Acme | Seller | Bolt" could be a header. So a label is known by its colon or words.
_A_LABEL = re.compile(
    r"(?i).{1,40}[:：]"
    r"|[^\d\s]{0,6}(?:[甲乙丙买卖供需租包托]方|[责系表理请办制核准标购款]人|名称|姓名|性别|年龄|民族|籍贯|学历|专业|年月|面貌"
    r"|金额|[总单]价|预算|[日工周]期|期限|时间|地[址点]|住[址所]|电话|手机|传真|邮[箱编]|[编账证型]号|[号代]码|单位|部门|职[务位称]"
    r"|岗位|方式|类[型别]|状态|版本|开户银?行|数量|备注|说明|内容)(?:[(（][^()（）]*[)）])?"
    r"|(?:[a-z']+ ){0,2}(?:name|date|address|(?:tele)?phone|fax|e-?mail|amount|term|duration|budget|number|no\.|id"
    r"|buyer|seller|client|customer|supplier|vendor|contractor|landlord|tenant|party [ab]|company|department|contact"
    r"|owner|author|manager|title|status|version|location|type|value|description|notes?|(?:\w+ed) by|date of \w+)"
)
_AN_AMOUNT = re.compile(r"[$€£¥￥]\d[\d,.]*|\d[\d,.]* ?(?:%|[万亿]?元)")


def form_lines(table: list[list[str]]) -> list[str]:
    """A line for each row, or none if it is no form."""
    # A merged cell is in each place that it covers.
    rows = [[text for text, _ in groupby(row)] for row in table]
    wide = [row for row in rows if len(row) > 1 and any(row[1:])]
    if not wide or not any(wide[0][1::2]):
        return []
    if all(len(row) <= 2 for row in table) and _AN_AMOUNT.fullmatch(wide[0][1]):  # No column is named "$5".
        return [": ".join(filter(None, row)) for row in table]
    first = wide[0]
    starts_as_one = not (len(first) % 2 and first[-1]) and all(map(_is_a_label, first[:-1:2])) and _is_in_pairs(first)
    if not starts_as_one:
        return []
    # Each column on its own, since a table of fields has "name" and "date" down its first.
    columns = [[row[at] for row in wide[1:] if any(row[at : at + 1])] for at in range(0, len(first) - 1, 2)]
    has_labels = all(2 * sum(map(_is_a_label, cells)) > len(cells) for cells in [columns[0], *filter(None, columns)])
    # As an invoice does, under the customer's details. Its columns must keep their names.
    holds_a_table = any(map(all, pairwise(sum(map(bool, row)) > 2 and not _is_in_pairs(row) for row in wide)))
    return [_line(row) for row in rows] if has_labels and not holds_a_table else []


def _is_a_label(cell: str) -> bool:
    return bool(_A_LABEL.fullmatch(re.sub(r"(?<![ -~]) (?![ -~])", "", cell)))  # Such as "姓 名".


def _is_in_pairs(row: list[str]) -> bool:
    return sum(map(_is_a_label, row[:-1:2])) > sum(map(_is_a_label, row[1::2]))


def _line(row: list[str]) -> str:
    """A form may hold other rows too. Their cells get no names, which is better than wrong ones."""
    if not _is_in_pairs(row):
        return "; ".join(filter(None, row))
    pairs = ([row[at].rstrip(":： "), *row[at + 1 : at + 2]] for at in range(0, len(row), 2))
    return "; ".join(": ".join(filter(None, pair)) for pair in pairs if any(pair))
