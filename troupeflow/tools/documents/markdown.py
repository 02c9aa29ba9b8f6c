"""Reads Markdown, as people and site generators (Hugo, Jekyll, MkDocs, Docusaurus) write it."""

import re
import tomllib
from collections.abc import Iterator

import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin

from troupeflow.tools.documents.blocks import STRUCK_OUT, Block, Heading, Kind, raised, table_blocks, under_headings
from troupeflow.tools.documents.html import html_parts
from troupeflow.tools.documents.sentences import unwrap

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n((?:[#\[].*\n| *\n)*+[\w-]+ ?[:=](?s:.*?)\n)\1[ \t]*$", re.M)
# Other angle brackets, as in List<String> or <name>, are what the writer meant to say.
_FORMATTING = re.compile(
    r"<!--|</?(?:[abipsu]|em|strong|span|font|su[bp]|img|kbd|code|mark|small|div|center)[\s/>]", re.IGNORECASE
)
_STRIKES = re.compile(r"</?(?:s|del|strike)(?: [^>]*)?>", re.IGNORECASE)
_TILDES = "\ufdd0"  # Unicode keeps it for a program's own use. Tildes themselves may be code.
_STRUCK = re.compile(rf"(?s)(\d?){_TILDES}(.*?){_TILDES}")
# Of a tab or a note, in the markup of Docusaurus, MyST and Hugo. It may say for which plan or version the text holds.
_TITLE = re.compile(
    r"""(?P<indent>[ \t]*)(?:
      :::+\ ?(?:\{(?P<status>deprecated|version\w+)\}|\{(?:admonition|tab-item|dropdown|note|warning)\}|\w+)
      [\ \[](?P<after>[^\]{}]+)\]?$
    | (?:<Tab(?:Item)?|\{\{[<%]\ ?tab)\b(?:.*?\b(?:label|title|name|header)=|\ )"(?P<quoted>[^"]+)"
    | (?P<end>:::+\s*$|</Tab(?:Item)?>|\{\{[<%]\ ?/tab\b) )""",
    re.VERBOSE,
)
_LEAD = "lead"  # A note with only a title, for the text after it.
_NO_PARAGRAPH = re.compile(r"(?:\w+_list|table|heading)_open|fence|\w+_block")
_ANCHOR = re.compile(r"\s*(?:\{:? ?[#.][^{}]*\}|¶)\s*$")
_EMOJI = re.compile(r"^:[a-z][a-z_]+:\s")
_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
_COMPONENT = rf"</?[A-Z][\w.]*(?:\s(?:[^<>{{}}\"]|\"[^\"]*\"|{_BRACES}){{0,2000}}+)?/?>"
_FOR_THE_GENERATOR = rf"""
    (?P<code>^[ \t>]*(?P<fence>`{{3,}}+|~{{3,}}+)[^`\n]*\n(?s:.*?)(?:^[ \t>]*(?P=fence)|\Z)|`[^`\n]+`)
    |(?P<highlight>^[ \t]*\{{(?:\{{[<%]|%)\ ?(?:/|end)?highlight\b.*)
    |^(?P<tab>[ \t]*===)\+?\ (?=")
    |\{{\{{[<%](?s:.{{0,2000}}?)[>%]\}}\}}|\{{%.{{0,500}}?%\}}|\{{/\*(?s:.{{0,2000}}?)\*/\}}
    |^[ \t]*(?::::|///).*|^\[\[?(?i:tocm?)\]\]?$
    |^import\ (?:\{{[^{{}}]*\}}\ from\ |.*\ from\ )?['"].*
    |^[ \t]*{_COMPONENT}[ \t]*$
"""
_MARKDOWN_MARKUP = re.compile(_FOR_THE_GENERATOR, re.MULTILINE | re.VERBOSE)
_MDX_MARKUP = re.compile(
    rf"{_FOR_THE_GENERATOR}|{_COMPONENT}|^export\ (?:const|default|function|let)\b.*(?:\n.+)*", re.M | re.VERBOSE
)


def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).use(admon_plugin).use(deflist_plugin)


# MDX has no indented code: what is indented is the content of a component.
_MARKDOWN, _MDX = _parser(), _parser().disable("code")


def markdown_blocks(text: str, page: int | None = None, *, mdx: bool = False) -> Iterator[Block]:
    front, text = _front_matter(text)
    text = (_MDX_MARKUP if mdx else _MARKDOWN_MARKUP).sub(_as_markdown, text)
    return under_headings([*front, *_parts(iter((_MDX if mdx else _MARKDOWN).parse(text)))], page)


def _front_matter(text: str) -> tuple[list[Block | Heading], str]:
    """Its title and description, and the text after it. Its other fields lay out a site, and say nothing."""
    if not (found := _FRONT_MATTER.match(text)):
        return [], text
    try:
        fields = yaml.load(found[2], yaml.BaseLoader) if found[1] == "---" else tomllib.loads(found[2])
    except (yaml.YAMLError, tomllib.TOMLDecodeError):
        return [Block(found[2], "code")], text[found.end() :]
    said = {name.lower(): it for name, it in fields.items() if isinstance(it, str)} if isinstance(fields, dict) else {}
    [description] = _MARKDOWN.parseInline(said.get("description", ""))
    return [Heading(said.get("title", ""), 0), Block(_plain(description))], text[found.end() :]


def _as_markdown(markup: re.Match[str]) -> str:
    """Shortcodes, components and the like go, and what they enclose stays, with its title."""
    if (titled := _TITLE.match(markup[0])) and (len(titled["indent"]) < 4 or markup.re is _MDX_MARKUP):
        title = " ".join(filter(None, titled.group("status", "after", "quoted"))).strip()
        return f"\n{titled['indent']}" + ("<!-- -->\n" if titled["end"] else f'!!! {_LEAD} "{title}"\n\n')
    return markup["code"] or ("```" if markup["highlight"] else (markup["tab"] or "").replace("===", "!!! tab "))


def _parts(tokens: Iterator[Token]) -> Iterator[Block | Heading]:
    kind: Kind = "prose"
    title, note, depth = "", "", 0
    for token in tokens:
        note = token.meta["tag"] if token.type == "admonition_open" else note
        if title and (_NO_PARAGRAPH.fullmatch(token.type) or (token.type == "admonition_close" and note != _LEAD)):
            yield Block(title)
            title = ""
        match token.type:
            case "heading_open":
                yield Heading(_ANCHOR.sub("", _plain(next(tokens))), int(token.tag[1]))
            case "admonition_open" if token.content.lower() != note or note == "deprecated":
                title += f"{_plain(_MARKDOWN.parseInline(token.content)[0])}: " if token.content else ""
            case "admonition_title_open":
                next(tokens)
            case "list_item_open":
                kind, depth = "item", depth + 1
            case "list_item_close":
                depth -= 1
            case "inline":
                if not (kind == "item" and _is_link_within_the_page(token)):
                    yield Block(title + _plain(token), kind, depth=depth)
                kind, title = "prose", ""
            case "fence" | "code_block":
                yield Block(token.content, "code")
            case "html_block":
                yield from html_parts(token.content)
            case "table_open":
                yield from table_blocks(_rows(tokens), starts_with_header=True, is_sure=True)


def _is_link_within_the_page(inline: Token) -> bool:
    """As the lines of a table of contents are."""
    return bool(re.fullmatch(r"\[.*\]\(#[^ ]*\)", inline.content)) and inline.content.count("](") == 1


def _rows(tokens: Iterator[Token]) -> Iterator[list[str]]:
    row: list[str] = []
    for token in tokens:
        if token.type == "inline":
            # A tick is often an image.
            row.append(_plain(token) or " ".join(it.content for it in token.children or () if it.type == "image"))
        elif token.type == "tr_close":
            yield row
            row = []
        elif token.type == "table_close":
            return


def _plain(inline: Token) -> str:
    lines = [""]
    children = inline.children or []
    signs = _times_signs(children)
    for at, child in enumerate(children):
        if child.type == "hardbreak" or (child.type == "html_inline" and child.content.startswith("<br")):
            lines.append("")
        elif child.type == "softbreak":
            lines[-1] += "\n"
        elif child.type == "html_inline" and child.content == "<sup>":
            lines[-1] += raised(lines[-1], "".join(it.content for it in children[at + 1 : at + 2]))
        elif at in signs:
            lines[-1] += child.markup
        elif child.type.startswith("s_") or (child.type == "html_inline" and _STRIKES.fullmatch(child.content)):
            lines[-1] += _TILDES
        elif child.type != "image" and not (child.type == "html_inline" and _FORMATTING.match(child.content)):
            lines[-1] += _EMOJI.sub("", child.content) if child.type == "text" and not lines[-1] else child.content
    text = "\n".join(filter(None, (unwrap(line, flowing=True) for line in lines)))
    return _STRUCK.sub(_without_old_facts, text).replace(_TILDES, "~~")


def _without_old_facts(struck: re.Match[str]) -> str:
    """Tildes would not keep a figure from supporting a claim, or a sentence from being quoted alone."""
    are_ranges = struck[1] and struck[2][:1].isdigit()  # As in "1~~5 or 6~~10".
    return struck[1] + STRUCK_OUT if re.search(r"[\d\n。！？]|[.!?] ", struck[2]) and not are_ranges else struck[0]


def _times_signs(children: list[Token]) -> set[int]:
    """Where CommonMark finds emphasis, and the writer meant times, as in "60*40*90" or "2m*3m*4m"."""
    signs, opened = set[int](), []
    for at, child in enumerate(children):
        if child.nesting and child.markup.startswith("*"):
            sides = "".join(it.content[-1:] for it in children[at - 1 : at])
            sides += "".join(it.content[:1] for it in children[at + 1 : at + 2])
            if child.nesting > 0:
                opened.append((at, sides))
                continue
            start, first = opened.pop()
            if re.search(r"\d\d|[A-Za-z]\d [A-Za-z]\d", f"{first} {sides}"):
                signs |= {start, at}
    return signs
