import gzip
import itertools
import socket

import pytest
import safehttpx

from tests.support import office_files
from tests.support.search_server import Page, SearchServer
from troupeflow import Tool, research
from troupeflow.testing import ScriptedModel, tool_call
from troupeflow.tools.errors import PageError
from troupeflow.tools.pages import read_page

PARAGRAPH = "云雀的专业版每人每月四十五元，学校和公益组织可以半价购买，二十人以下的团队可以免费使用。"
ARTICLE = f"""<html><head><title>价格</title></head><body><nav><a href="/">Home</a> <a href="/in">Log in</a></nav>
<article><p>{PARAGRAPH * 4}</p><p>{PARAGRAPH[::-1] * 4}</p></article><footer>Cookie settings</footer></body></html>"""
SIGN_IN = '<form><input name="user"><input type="password"></form>'
read_local = read_page.with_options(allow_private=True)


@pytest.fixture
def site():
    with SearchServer() as server:
        server.pages["/"] = Page(ARTICLE)
        yield server


def redirect(url):
    return Page(status=302, headers={"Location": url})


def call(tool, **args):
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": args})


@pytest.mark.parametrize(
    "page",
    [
        Page(ARTICLE),
        Page(ARTICLE.replace("</nav>", f"</nav>{SIGN_IN}")),
        Page(ARTICLE.encode("gbk"), headers={"Content-Type": "text/html; charset=GBK"}),
        Page(gzip.compress(ARTICLE.encode()), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_the_main_text_is_read_and_cited_where_it_was_found(site, page):
    site.pages |= {"/old": redirect("new"), "/new": page}
    message = call(read_local, url=site.url.replace("//", "//me:secret@") + "/old")
    assert PARAGRAPH in message.content
    assert "Log in" not in message.content
    assert "Cookie" not in message.content
    assert {(source.location, source.title) for source in message.artifact} == {(site.url + "/new", "价格")}


@pytest.mark.parametrize(
    ("text", "encoding", "content_type", "head"),
    [
        ("朱镕基说——" + PARAGRAPH, "gbk", "text/html; charset=gb2312", b""),
        (PARAGRAPH, "gbk", "text/html", b'<meta charset="gbk"><meta name="description" content="\xd4">'),
        (PARAGRAPH, "gbk", "text/html", b"<script>" + b"start();" * 700 + b"</script>"),
        (PARAGRAPH, "utf-8", "text/html", b""),
        ("It costs €8 for 5\u201310 users.", "cp1252", "text/html; charset=ISO-8859-1", b""),
        (PARAGRAPH, "utf-8", "text/plain", b'<meta charset="gbk">'),
    ],
    ids=["narrow label", "cut character", "no label", "utf-8", "latin-1 label", "plain text"],
)
def test_a_page_is_decoded_as_a_browser_does_it(site, text, encoding, content_type, head):
    body = f"<body><p>{text}</p>".encode(encoding)
    site.pages["/"] = Page(b"<html><head>%b</head>%b%b" % (head, body, head), headers={"Content-Type": content_type})
    assert text in read_local.read(site.url)[0].text


@pytest.mark.parametrize("before", [b"", b"\r\n"])
def test_a_pdf_keeps_its_pages(site, before):
    pdf = before + office_files.pdf(["One."], ["Two."])
    site.pages["/a"] = Page(pdf, headers={"Content-Type": "application/octet-stream"})
    assert [(each.page, each.text) for each in read_local.read(site.url + "/a")] == [(1, "One."), (2, "Two.")]


def test_a_long_page_comes_in_parts(site):
    tool = read_local.with_options(max_characters=250)
    first, second = call(tool, url=site.url), call(tool, url=site.url, part=2)
    assert "part=2" in first.content
    assert first.artifact + second.artifact == tool.read(site.url)
    with pytest.raises(PageError, match="last is part 2"):
        call(tool, url=site.url, part=3)


def test_a_short_notice_is_read_beside_a_field_for_a_password(site):
    site.pages["/"] = Page(f"<html><body><header>{SIGN_IN}</header><p>{PARAGRAPH}</p></body></html>")
    assert PARAGRAPH in call(read_local, url=site.url).content


def test_a_page_with_no_text_is_empty(site):
    site.pages["/"] = Page("<html><body><script>start()</script></body></html>")
    message = call(read_local, url=site.url)
    assert message.artifact == []
    assert "JavaScript" in message.content


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_unless_allowed(site, host):
    with pytest.raises(PageError, match="private or loopback"):
        read_page.read(f"http://{host}:{site.port}/")
    assert site.visits == []


def test_a_redirect_is_checked_too(site):
    site.pages["/go"] = redirect(site.url + "/")
    with pytest.raises(PageError, match=r"127\.0\.0\.1 is a private"):
        read_page.with_options(allow_private="localhost").read(f"http://localhost:{site.port}/go")
    assert site.visits == ["/go"]


def test_the_address_that_was_checked_is_the_one_used(site, monkeypatch):
    """The name first means a server that passes for public, and from then on the private one."""
    resolve, answers = socket.getaddrinfo, itertools.chain(["127.0.0.2"], itertools.repeat("127.0.0.1"))
    monkeypatch.setattr(safehttpx, "is_public_ip", lambda address: address == "127.0.0.2")
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *args, **more: resolve(next(answers) if "site.test" in str(host) else host, *args, **more),
    )
    with SearchServer(host="127.0.0.2", port=site.port) as public:
        public.pages["/"] = redirect("/again")
        with pytest.raises(PageError, match="private or loopback"):
            read_page.read(f"http://site.test:{site.port}/")
    assert (public.visits, site.visits) == (["/"], [])


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (Page("x" * 20_000), "over 10,000 bytes"),
        (Page(itertools.repeat(b"x" * 1000)), "over 10,000 bytes"),
        (Page(gzip.compress(b"x" * 1_000_000), headers={"Content-Encoding": "gzip"}), "over 10,000 bytes"),
        (Page(f"<html><body><p>Sign in to see our prices.</p>{SIGN_IN}</body></html>"), "asks for a password"),
        (Page("gone", 404), "HTTP 404"),
        (Page(b"\x89PNG", headers={"Content-Type": "image/png"}), "image/png"),
        (Page(b"%PDF-broken"), "cannot be read"),
        (redirect("/"), "redirects more than"),
        (redirect("file:///no/such/file"), "not a web address"),
    ],
)
def test_what_cannot_be_read_says_why(site, page, message):
    site.pages["/"] = page
    with pytest.raises(PageError, match=message):
        read_local.with_options(max_bytes=10_000).read(site.url)


def test_the_time_cap_is_on_the_whole_download(site):
    site.pages["/"] = Page(b"x" for _ in iter(lambda: site.closing.wait(0.02), True))
    with pytest.raises(PageError, match=r"took over 0\.3 s"):
        read_local.with_options(timeout=0.3).read(site.url)


@pytest.mark.parametrize("url", ["", "notes.md", "http://", "http://[", "http://127.0.0.1:99999/"])
def test_what_is_no_url_is_a_page_error(url):
    with pytest.raises(PageError):
        read_page.read(url)


@pytest.mark.parametrize("style", ["style='text-decoration: line-through'", "class='was'"])
def test_a_price_that_a_style_strikes_out_is_left_out(site, style):
    page = ARTICLE.replace(
        "</article>", f"<p>The plan costs <span {style}>$<b>199</b></span> $159 a year.</p></article>"
    )
    site.pages["/"] = Page(page.replace("</head>", "<style>.was { text-decoration: line-through }</style></head>"))
    assert "The plan costs (struck out) $159 a year." in call(read_local, url=site.url + "/").content


def test_a_page_that_is_mostly_struck_out_keeps_no_old_price(site):
    old = "For all of this year, the plan costs $49 a month, with support and backups included for each user. " * 3
    site.pages["/"] = Page(f'<main><p style="text-decoration: line-through">{old}</p><p>It has ended.</p></main>')
    assert [it.text for it in read_local.read(site.url + "/")] == ["(struck out)\nIt has ended."]


@pytest.mark.parametrize("given", [read_local, Tool(read_local)], ids=["bare", "in Tool"])
def test_research_reads_with_the_reader_that_it_is_given(site, given):
    plan = {"steps": [{"id": "a", "task": "Read the page", "needs": []}]}
    model = ScriptedModel([plan, tool_call("read_page", url=site.url + "/"), "Read.", "Read."])
    research(web=site.tool(), model=model, tools=[given]).run("What does it cost?")
    assert "/" in site.visits
