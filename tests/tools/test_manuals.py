"""Documents as site generators have them are read by their structure."""

import random

import pytest

from troupeflow import search_folder

PROSE = "The key is kept in a file that only its owner can read, and never leaves the machine."


def read(folder, name, text):
    """Each passage's title and text, in order."""
    return [(source.title, source.text) for source in search_folder(folder({f"doc/{name}": text})).naming("doc")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", f'---\ntitle: "Keys"\nlinkTitle: Other\nweight: 15\n---\n\n## Keys {{#keys}}\n\n{PROSE}'),
        ("a.md", f"# Keys\n\n:lock: {PROSE}"),
        ("a.md", f"---\ntitle: Keys\ndescription: {PROSE.replace('file', '**file**')}\n---\n"),
        ("a.md", "---" + "\n" * 60 + f"# Keys\n{PROSE}"),
        ("a.md", f'+++\npre = "<b>3. </b>"\ntitle = "Keys"\n+++\n{PROSE}'),
        ("a.md", f"# Keys\n\n[![Build](b.svg)](ci)\n\n[TOC]\n\n- [Keys](#keys)\n\n<!-- draft -->\n\n{PROSE}"),
        ("a.md", f'# Keys\n{{{{% alert title="Note" %}}}}\n{PROSE}\n{{{{% /alert %}}}}\n{{{{< toc >}}}}'),
        ("a.md", "# Keys\n" + PROSE.replace("file", '[file]({{< ref "files.md" >}})')),
        ("a.md", f"# Keys\n\n!!! note\n\n    {PROSE}"),
        ("a.md", f'<h1 align="center">Keys</h1>\n<p><img src="a.png">{PROSE}</p>'),
        (
            "a.mdx",
            "import Tabs from '@theme/Tabs';\n\nexport const a = {\n b: 1};\n\n# Keys\n\n{/* draft */}\n"
            f"<Tabs\n values={{[{{a: 'a > b'}}]}}>\n  <Tab value=\"a\">\n:::tip\n    {PROSE}\n:::\n  </Tab>\n</Tabs>",
        ),
        ("a.rst", f"..\n  A comment.\n\n.. _keys:\n\n####\nKeys\n####\n\n.. toctree::\n\n   b\n\n{PROSE}"),
        ("a.rst.txt", "Keys\n====\n\n.. seealso::\n\n   " + PROSE.replace("file ", ":ref:`file <files>`\n   ")),
        ("a.rst", "Keys\n====\n\n" + PROSE.replace("file", "`~.Store.file`").replace("owner", "`owner <.User>`")),
        ("a.rst", "Keys\n====\n\n" + PROSE.replace("file", ":meth:`~acme.Store.file`")),
        ("a.rst", "Keys\n====\n\n" + PROSE.replace("file", ":func:`~file`")),
        ("a.rst", "Keys\n====\n\n.. |o| replace:: owner\n\n" + PROSE.replace("owner", "|o|")),
    ],
)
def test_only_what_a_reader_would_see_is_read(folder, name, text):
    assert read(folder, name, text) == [("Keys", PROSE)]


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("a.md", f'!!! warning "Removed in 4.0"\n    {PROSE}', "Removed in 4.0"),
        ("a.md", f"!!! deprecated\n\n    {PROSE}", "Deprecated"),
        ("a.md", f'!!! note "Pro"\n\n    === "Linux"\n\n        {PROSE}', "Pro: Linux"),
        ("a.md", f":::danger Enterprise only\n{PROSE}\n:::", "Enterprise only"),
        ("a.md", f":::note[Enterprise only]\n{PROSE}\n:::", "Enterprise only"),
        ("a.md", f":::{{deprecated}} 2.1\n{PROSE}\n:::", "deprecated 2.1"),
        ("a.md", f'{{{{% tab name="Linux" %}}}}\n{PROSE}\n{{{{% /tab %}}}}', "Linux"),
        ("a.mdx", f'<Tabs>\n  <TabItem value="p" label="Pro">\n    {PROSE}\n  </TabItem>\n</Tabs>', "Pro"),
    ],
)
def test_the_title_of_a_tab_or_a_note_stays_with_its_text(folder, name, text, title):
    assert read(folder, name, f"# Keys\n\n{text}") == [("Keys", f"{title}: {PROSE}")]


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("a.md", '!!! note "Pro"\n    <p>It has SSO.</p>'),
        ("a.md", '=== "Linux"\n\n        install'),
        ("a.md", '!!! info "Added in 2.0"'),
        ("a.md", ":::{figure} a.png"),
        ("a.mdx", '<TabItem label="Linux">\n  <Steps />\n</TabItem>'),
    ],
)
def test_a_title_is_not_put_before_text_that_is_outside_it(folder, name, before):
    assert read(folder, name, f"{before}\n\n{PROSE}")[-1][1].splitlines()[-1] == PROSE


GRID = """\
+------+--------+-------+
| Plan | Region | Price |
+======+========+=======+
| Team | EU     | $8    |
|      +--------+-------+
|      | US     | $9    |
+------+--------+-------+
"""
HTML = """<table><tr><th>Plan</th><th>Region</th><th>Price</th></tr>
<tr><td rowspan="2">Team</td><td>EU</td><td>$8</td></tr><tr><td>US</td><td>$9</td></tr></table>"""
TWO_HEADERS = """<table><tr><th></th><th colspan="2">Price</th></tr>
<tr><th>Plan</th><th>Monthly</th><th>Yearly</th></tr><tr><td>Team</td><td>$8</td><td>$80</td></tr></table>"""
BOTH_ROWS = "Plan: Team; Region: EU; Price: $8\nPlan: Team; Region: US; Price: $9"


@pytest.mark.parametrize(
    ("name", "text", "meant"),
    [
        ("a.rst", GRID, BOTH_ROWS),
        ("a.md", HTML, BOTH_ROWS),
        ("a.md", TWO_HEADERS, "Plan: Team; Price Monthly: $8; Price Yearly: $80"),
        ("a.csv", ",Prices\nPlan,Price\nTeam,8", "Prices\nPlan: Team; Price: 8"),
        ("a.md", "| | Acme |\n|-|-|\n| Price | $1 |\n| Seats | 5 |", "Price; Acme: $1\nSeats; Acme: 5"),
        ("a.md", "| | |\n|-|-|\n| Price | $1 |\n| Seats | 5 |", "- Price: $1\n- Seats: 5"),
        ("a.md", "| Plan | SSO |\n|-|-|\n| Free | ![no](a.png) |", "Plan: Free; SSO: no"),
        ("a.md", "It holds 10<sup>6</sup> rows, and is <s>free</s>.", "It holds 10^6 rows, and is ~~free~~."),
        ("a.md", "<p>It holds 10<sup>6</sup> rows.</p>", "It holds 10^6 rows."),
        ("a.rst", "It holds 2\\ :sup:`32` keys.", "It holds 2^32 keys."),
    ],
)
def test_markup_that_bears_on_a_value_keeps_its_meaning(folder, name, text, meant):
    assert read(folder, name, text) == [("", meant)]


@pytest.mark.parametrize("form", ["``--{}``\n   {}", ".. confval:: --{}\n\n   {}", ".. attribute:: --{}\n\n   {}"])
def test_each_option_is_a_heading_over_its_own_default(folder, form):
    options = {"backlog": "Default is 1024.", "ident": "Default is acme."}
    text = "Options\n=======\n\n" + "\n\n".join(form.format(*option) for option in options.items())
    assert read(folder, "a.rst", text) == [(f"Options › --{name}", said) for name, said in options.items()]


def test_neither_an_icon_nor_the_next_settings_label_is_text(folder):
    text = "A\n===\n\n:fa:`check;sd-text-success` It is on.\n\n.. setting:: b\n\nB\n===\n\nIt is off."
    assert read(folder, "a.rst", text) == [("A", "It is on."), ("B", "It is off.")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "# A\n## B\nIt has:\n\n- one\n- two\n\n```jinja\n{% raw %}\n# no heading\n```\n\n|K|V|\n|-|-|\n|x|1|"),
        (
            "a.rst",
            "A\n===\nB\n---\nIt has:\n\n- one\n- two\n\n.. code-block:: jinja\n   :caption: c\n\n   {% raw %}\n"
            "   # no heading\n\n=== ===\nK   V\n=== ===\nx   1\n=== ===",
        ),
    ],
)
def test_lists_code_and_tables_stay_with_their_headings(folder, name, text):
    expected = "It has:\n- one\n- two\n```\n{% raw %}\n# no heading\n```\nK: x; V: 1"
    assert read(folder, name, text) == [("A › B", expected)]


def test_a_list_stays_with_the_line_that_leads_to_it(folder):
    items = "\n".join(f"- Storage of the kind number {n}" for n in range(8))
    *_, (_, last) = read(folder, "a.md", f"# A\n\n{PROSE * 7}\n\nIt supports:\n\n{items}")
    assert last == f"It supports:\n{items}"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "1. Free\n   - Tapes\n     - Old\n2. Pro"),
        ("a.md", "> - Free\n>   - Tapes\n>     - Old\n> - Pro"),
        ("a.md", "<ul><li>Free<ul><li>Tapes<ol><li>Old</li></ol></li></ul></li><li>Pro</li></ul>"),
        ("a.rst", "- Free\n\n  - Tapes\n\n    - Old\n\n- Pro"),
    ],
)
def test_a_list_within_a_list_is_indented(folder, name, text):
    assert read(folder, name, text) == [("", "- Free\n  - Tapes\n    - Old\n- Pro")]


def test_a_table_of_terms_has_no_header(folder):
    text = "===== =====\nSmall 2 MB\nQuick 1 s\n===== ====="
    assert read(folder, "a.rst", text) == [("", "- Small: 2 MB\n- Quick: 1 s")]


@pytest.mark.parametrize(
    ("first", "rows"),
    [
        ("id, Its name, string", "id; Its name; string\nsize; Its bytes; uint"),
        ("**Key**, **Use**, **Kind**", "Key: size; Use: Its bytes; Kind: uint"),
    ],
)
def test_a_first_row_of_words_is_a_header_only_if_it_is_marked(folder, first, rows):
    assert read(folder, "a.rst", f".. csv-table::\n\n   {first}\n   size, Its bytes, uint") == [("", rows)]


def test_scraps_are_merged_under_their_common_heading(folder):
    text = "# Needs\n\n## Java\n\n8 or newer\n\n## Memory\n\n2 GB"
    assert read(folder, "a.md", text) == [("Needs", "Java:\n8 or newer\nMemory:\n2 GB")]


def test_restructuredtext_pulls_in_no_other_file(folder, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    text = f"Shown.\n\n.. include:: {secret}\n\n.. raw:: html\n   :file: {secret}\n\n.. csv-table::\n   :file: {secret}"
    assert "hidden" not in str(read(folder, "a.rst", text))


def test_valid_utf8_is_read_as_utf8(folder):
    assert read(folder, "a.csv", "Name,Age\nNuë Büdä-Boçnüsä,3\n") == [("", "Name: Nuë Büdä-Boçnüsä; Age: 3")]
    chance = random.Random(0)
    texts = {f"{n}.txt": "".join(chance.choices("aëüäçñßø海€ж", k=chance.randrange(1, 12))) for n in range(60)}
    found = search_folder(folder({f"texts/{name}": text for name, text in texts.items()})).naming("texts")
    assert {source.location.removeprefix("texts/"): source.text for source in found} == texts


@pytest.mark.parametrize("suffix", ["md", "mdx", "rst"])
def test_no_markup_stops_the_reading(folder, caplog, suffix):
    chance = random.Random(0)
    pieces = ["\n", "\n\n", "    ", "# ", "---", "+++", "===", "```", "{{<", ">}}", "<Tab", "<tr>", "</td>", ">", "|"]
    pieces += [".. a::", ".. note::", ":a:`", "`", "- ", "!!! note", "a: b", "word", "::", "{", "}", "</table>"]
    files = {f"{n}.{suffix}": "kelp\n\n" + "".join(chance.choices(pieces, k=25)) for n in range(40)}
    assert len({source.location for source in search_folder(folder(files)).naming("kelp")}) == 40
    assert caplog.messages == []
