"""A site that a generator built from Markdown reads as that Markdown does."""

import pytest

from tests.support.search_server import Page, SearchServer
from troupeflow import read_page, search_folder

INTRO = "<h1>Acme</h1><p>Acme writes tapes, and keeps each of them for as long as you tell it to:</p>"
READ = "Acme writes tapes, and keeps each of them for as long as you tell it to:"
CODE = "keep:\n  days: 7\n30"
UNSELECTABLE = '<span style="user-select:none;margin-right:0.4em">{}</span>'


def in_each_line(number):
    return "\n".join(number.format(at) + line for at, line in enumerate(CODE.split("\n"), 1))


NUMBERED = {
    "Pygments' table": '<table class="highlighttable"><tr><td class="linenos"><div><pre>1\n2\n3</pre></div></td>'
    f'<td class="code"><div><pre><code>{CODE}\n</code></pre></div></td></tr></table>',
    "Hugo's table": f"<table><tr><td><pre><code><span>41\n</span><span>42\n</span><span>43\n</span></code></pre></td>"
    f"\n<td>\n<pre><code>{CODE}</code></pre></td></tr></table>",
    "Hexo's table": '<figure><table><tr><td class="gutter"><pre>1<br>2<br>3<br></pre></td><td class="code"><pre>'
    + CODE.replace("\n", "<br>")
    + "</pre></td></tr></table></figure>",
    "Rouge's table": f"<pre><code><table><tr><td><pre>1\n2\n3\n</pre></td><td><pre>{CODE}</pre></table></code></pre>",
    "Pygments' lines": "<pre>" + in_each_line('<span class="linenos"> {}</span>') + "</pre>",
    "Hugo's lines": "<pre><code>" + in_each_line(UNSELECTABLE) + "</code></pre>",
    "VitePress's column": f'<div><pre><code>{CODE}</code></pre><div class="line-numbers-wrapper">'
    + "".join(f'<span class="line-number">{at}</span><br>' for at in (1, 2, 3))
    + "</div></div>",
    "rehype-prism-plus's lines": '<pre><code><span class="code-line line-number">keep:\n</span>'
    '<span class="code-line line-number">  days: <span class="token number">7</span>\n</span>'
    '<span class="code-line line-number">30</span></code></pre>',
}


def read(folder, page):
    return [(it.title, it.text) for it in search_folder(folder({"a.html": page})).search("Acme tapes")]


@pytest.mark.parametrize("form", NUMBERED)
def test_code_with_line_numbers_is_code_without_them(folder, form):
    page, expected = f"<html><body><main>{INTRO}{NUMBERED[form]}</main>", [("Acme", f"{READ}\n```\n{CODE}\n```")]
    assert read(folder, page) == expected
    with SearchServer() as server:
        server.pages["/"] = Page(page)
        found = read_page.with_options(allow_private=True).read(server.url + "/")
    assert [(it.title, it.text) for it in found] == expected


@pytest.mark.parametrize(
    ("part", "kept"),
    [
        ("<table><tr><td>443<td><pre>listen</pre></table>", "443; listen"),
        ("<table><tr><td><pre>1</pre><td><pre>a</pre><tr><td><pre>2</pre><td><pre>b</pre></table>", "1; a\n2; b"),
        ("<table><tr><td><pre>1</pre><td>Run <pre>acme</pre></table>", "1; Run acme"),
        (f"<p>It holds {UNSELECTABLE.format(12)} tapes.</p>", "It holds 12 tapes."),
        ('<p class="line-number">Call 555 0100.</p>', "Call 555 0100."),
        ('<p>Take bus <span class="line-number">42</span>.</p>', "Take bus 42."),
        ('<p>See line <span class="lineno">12</span>.</p>', "See line 12."),
        ("<p>Choose <b>Open in new window</b>.</p>", "Choose Open in new window."),
        ('<p>Disks: <span class="sr-only">not included</span></p>', "Disks: not included"),
        ('<p>See <a href="//b">Zeta<span class="sr-only">(opens new window)</span></a>.</p>', "See Zeta."),
    ],
)
def test_other_numbers_and_notes_are_kept(folder, part, kept):
    assert read(folder, INTRO + part) == [("Acme", f"{READ}\n{kept}")]


@pytest.mark.parametrize(
    "page",
    [
        '<div><a href="#main">Skip to main content</a></div><nav><p>Appearance</p></nav><main>{}</main>',
        "<main><nav><ul><li><input type=checkbox checked><label>Acme tapes</label></ul></nav>{}</main>",
        '<div id="help-popup"><h2>Keys</h2><p>Press S to search Acme</p></div><main>{}</main>',
    ],
)
def test_the_labels_of_a_sites_bars_are_left_out(folder, page):
    assert read(folder, page.format(INTRO)) == [("Acme", READ)]


@pytest.mark.parametrize(
    ("page", "kept"),
    [
        ("<div>Acme 2.1</div><main>{}</main>", "Acme 2.1"),
        ("<div>Acme is no longer maintained</div><main>{}</main>", "Acme is no longer maintained"),
        ("<div>Acme 已停止维护</div><main>{}</main>", "Acme 已停止维护"),
        ("<div>Acme has ended.</div><main>{}</main>", "Acme has ended."),
        ("<div>Acme is discontinued</div><main>{}</main>", "Acme is discontinued"),
        ("<header><p>Acme 企业版</p></header><main>{}</main>", "Acme 企业版"),
        ("<table><tr><th>Acme<td>Withdrawn</table><main>{}</main>", "Acme: Withdrawn"),
        ("<main><div>Acme Pro only</div>{}</main>", "Acme Pro only"),
    ],
)
def test_a_notice_above_the_title_is_kept(folder, page, kept):
    assert ("", kept) in read(folder, page.format(INTRO))
