"""Reads reStructuredText with Docutils, and the text inside the directives and roles that Sphinx adds to it."""

import re
import textwrap
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser

from troupeflow.tools.documents.blocks import Block, Cell, Heading, table_blocks, under_headings, unmerged
from troupeflow.tools.documents.html_tables import page_table
from troupeflow.tools.documents.sentences import unwrap

_DIRECTIVE = re.compile(r"\.\. +(?P<name>[\w:.+-]+?) ?::(?P<argument>.*)(?:\n +:[\w-]+:.*)*(?P<body>(?s:.*))")
_CODE = re.compile(r"code|test|console|prompt|python|math|graph|mermaid|uml|productionlist")
_NO_TEXT = re.compile(
    r"toctree|raw|index|highlight|.*include|(?:current)?module|autosummary|meta|.*image|.*role|setting"
)
_AN_OPTION = re.compile(r"--?\w|[a-z][a-z0-9_]*$")
_ROLE = re.compile(r":[\w:.+-]+:`!?(.+?)(?:\s*<[^<>]*>)?`", re.DOTALL)
_AN_ICON = re.compile(r":(?:fa[bsr]?|octicon|material-\w+):")
# Docutils shares its state machines between parsers.
_ONE_AT_A_TIME = threading.Lock()
_SETTINGS = frontend.get_default_settings(Parser)
# A document must not pull in other files or addresses, and a fault in it must not stop the reading.
vars(_SETTINGS).update(
    file_insertion_enabled=False,
    raw_enabled=False,
    report_level=5,
    halt_level=5,
    syntax_highlight="none",
    line_length_limit=10**8,
)


def rst_blocks(text: str) -> list[Block]:
    with _ONE_AT_A_TIME:
        return list(under_headings(_parts(_parsed(text), 0)))


def _parsed(text: str) -> nodes.document:
    document = utils.new_document("", _SETTINGS)
    Parser().parse(text, document)
    return document


def _parts(parent: nodes.Element, level: int) -> Iterator[Block | Heading]:
    for node in parent.children:
        match node:
            case nodes.section():
                yield from _parts(node, level + 1)
            case nodes.title() if isinstance(parent, nodes.section):
                yield Heading(_plain(node), level)
            case nodes.literal_block() | nodes.doctest_block() | nodes.math_block():
                yield Block(node.astext(), "code")
            case nodes.table():
                yield from (Block(_plain(title)) for title in node.findall(nodes.title))
                yield from _table(node)
            case nodes.definition_list_item() if _AN_OPTION.match(term := _plain(node.children[0])):
                yield from _under(term, [*_parts(node, level)][1:])
            case nodes.list_item():
                for at, part in enumerate(_parts(node, level)):
                    if isinstance(part, Block):
                        opens = not at and part.kind == "prose"
                        part = replace(part, kind="item" if opens else part.kind, depth=part.depth + 1)
                    yield part
            case nodes.field() | nodes.option_list_item():
                if isinstance(node, nodes.option_list_item) or node.children[1].astext():
                    yield Block(": ".join(map(_plain, node.children)), "item")
            case nodes.system_message():
                yield from _unparsed(node, level)
            case nodes.Invisible() | nodes.pending() | nodes.label() | nodes.image():
                pass
            case nodes.TextElement():
                yield Block(_plain(node))
            case nodes.Element():
                yield from _parts(node, level)


def _table(table: nodes.table) -> Iterable[Block]:
    """As on a page, a header is seldom left unmarked."""
    cells = [[*map(_cell, row.children)] for row in table.findall(nodes.row)]
    rows = list(unmerged(cells))
    if table.next_node(nodes.thead):
        return table_blocks(rows, starts_with_header=True, is_sure=True)
    are_terms = all(len(row) == 2 for row in rows)
    return table_blocks([["", ""], *rows], starts_with_header=True) if are_terms else page_table(cells)


def _cell(entry: Any) -> Cell:
    is_bold = any(it.astext() == entry.astext() for it in entry.findall(nodes.strong))
    return Cell(_plain(entry), entry.get("morecols", 0) + 1, entry.get("morerows", 0) + 1, is_bold)


def _under(option: str, parts: Iterable[Block | Heading]) -> Iterator[Block | Heading]:
    """An option is a heading, or its "Default: 5" would pass for that of the next one in the passage."""
    return (replace(it, headings=(option, *it.headings)) if isinstance(it, Block) else it for it in parts)


def _unparsed(message: nodes.system_message, level: int) -> Iterator[Block | Heading]:
    """Docutils quotes what it does not know, or finds malformed, in its message."""
    for quoted in message.findall(nodes.literal_block):
        source = quoted.astext()
        if not (directive := _DIRECTIVE.match(source)):
            if "title" not in message.children[0].astext().lower():
                yield Block(source, "code")
            elif message["level"] > 2:
                yield Heading(re.sub(r"(?m)^(\W)\1+$", "", source).strip(), level + 1)
            continue
        name, argument, body = directive["name"], directive["argument"].strip(), textwrap.dedent(directive["body"])
        if _CODE.search(name):
            yield Block(body, "code")
        elif name.endswith(("confval", "option", "envvar", "setting", "attribute")) and body.strip():
            yield from _under(argument, _parts(_parsed(body), level))
        elif not _NO_TEXT.fullmatch(name):
            # As in "versionadded 2.0" or "function connect(host)".
            yield Block(f"{name.rpartition(':')[2]} {argument}:" if argument else "")
            yield from _parts(_parsed(body), level)


def _plain(node: nodes.Node) -> str:
    # A footnote's mark leaves a space behind.
    return re.sub(r" (?=[.,](?:\s|$))", "", unwrap(_text(node), flowing=True))


def _link_text(target: str) -> str:
    """What Sphinx shows of `~.Session.get`, `.Session` and `the method <Session.get>`."""
    return re.sub(r"^~(?:\w*\.)+|^~(?=[A-Z])|^\.(?=[A-Z]|\w+\.[A-Z])|\s+<[^<>]*>$", "", target)


def _text(node: nodes.Node) -> str:
    match node:
        case nodes.problematic() if _AN_ICON.match(node.astext()):
            return ""
        case nodes.problematic():
            return _ROLE.sub(lambda role: _link_text(role[1]).removeprefix("~"), node.astext())
        case nodes.title_reference():
            return _link_text(node.astext())
        case nodes.substitution_reference():
            definition = node.document.substitution_defs.get(node["refname"]) if node.document else None
            return node.astext() if definition is None or definition.next_node(type(node)) else _text(definition)
        case nodes.image() | nodes.footnote_reference() | nodes.system_message():
            return ""
        case nodes.superscript() if node.astext()[:1].isdigit():
            return "^" + node.astext()
        case nodes.Text():
            return node.astext()
    return ("" if isinstance(node, nodes.TextElement) else " ").join(map(_text, node.children))
