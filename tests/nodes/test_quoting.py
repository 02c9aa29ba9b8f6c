"""Research with no model, on manuals as projects publish them."""

import json
import random
import re
import textwrap

import pytest

from tests.support.search_server import SearchServer
from tests.support.serving import ROOT
from troupeflow import research, search_folder
from troupeflow.nodes.extractive.goal_parts import Part
from troupeflow.nodes.extractive.quoted_report import findings
from troupeflow.state.sources import Source

TOPICS = {
    "Encryption": "encrypts each archive",
    "Compression": "compresses each block",
    "Scheduling": "schedules each job",
    "Mounting": "mounts each archive",
    "Logging": "logs each run",
}
NO_LIST = ["No list of features was found."]
TAPES = "| Name | Use |\n|---|---|\n| Tapes | Back up to LTO |"
BADGE = "[![Build passing.](https://ci.test/b.svg)](https://ci.test)"


def written(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    return root


@pytest.fixture
def manuals(tmp_path):
    files = {
        "acme/README.md": f"# Acme\n\n{BADGE}\n\nStar us today.\n\nAcme is a backup program for laptops.",
        "acme/CHANGELOG.md": "# Encryption\n\nAcme supports no encryption by default yet, but it will.",
        "acme/plugins/zeta.md": "# Zeta\n\nZeta is a rival from which we import, at $1 a file.",
        "zeta/index.rst": "Zeta\n====\n\n::\n\n   Zeta is a shell line.\n\nZeta is an archiver\nfor servers.",
    }
    for topic, does in TOPICS.items():
        front = f'---\ntitle: "{topic}"\nweight: 3\n---\n'
        files[f"acme/{topic}.md"] = f"{front}\nSee below.\n\n```\nAcme {does} in code.\n```\n\nAcme {does} at home."
        files[f"zeta/{topic}.rst"] = f"{topic}\n{'=' * 12}\n\nRun the following:\n\nZeta {does} at work."
    return written(tmp_path, files)


def table(folder, task):
    report = re.sub(r" ?\[S\w+\]|[\\*]", "", research(folder).run(task).output)
    rows = [line.strip("| ").split(" | ") for line in report.splitlines() if line.startswith("|")]
    return {topic: cells for topic, *cells in rows[2:]}


def test_a_comparison_opens_with_what_each_is_and_has_the_shared_topics(manuals):
    [first, *rest] = table(manuals, "Compare Acme and Zeta").items()
    assert first == ("Overview", ["Acme is a backup program for laptops.", "Zeta is an archiver for servers."])
    assert dict(rest) == {topic: [f"Acme {does} at home.", f"Zeta {does} at work."] for topic, does in TOPICS.items()}


@pytest.mark.parametrize(
    "task",
    [
        "Should we use Acme or Zeta?",
        "Acme or Zeta?",
        "Is Acme better than Zeta?",
        "Help me choose between Acme and Zeta",
        "Pros and cons of Acme versus Zeta",
        "Evaluate Acme and Zeta and recommend one.",
        "Acme还是Zeta？",
        "Acme和Zeta该如何选择？",
        "Acme和Zeta的选型分析",
    ],
)
def test_a_request_to_choose_between_two_manuals_is_a_comparison(manuals, task):
    assert list(table(manuals, task).values()) == list(table(manuals, "Compare Acme and Zeta").values())


def test_what_else_such_a_request_says_is_answered_below_the_table(manuals):
    above, below = research(manuals).run("Is Acme better than Zeta at logging?").output.split("## Is Acme better")
    assert "| **Overview** |" in above
    assert "Zeta logs each run" in below


@pytest.mark.parametrize(
    "task",
    [
        "Should I use tapes or disks?",
        "Can Acme import from Zeta?",
        "Does Acme or Zeta log each run?",
        "Can Acme and Zeta log runs longer than a day?",
        "How do Acme and Zeta choose a disk?",
        "What is the best way to move from Acme to Zeta?",
        "Acme和Zeta的选举机制是什么？",
    ],
)
def test_other_questions_that_name_two_things_get_no_table(manuals, task):
    assert table(manuals, task) == {}


@pytest.mark.parametrize("top", ["", "acme/"])
@pytest.mark.parametrize(
    "task",
    [
        "What is the logging config?",
        "Logging Config",
        "How do I choose a config for logging?",
        "What are the best settings for logging and config?",
        "Should I use logging or config?",
    ],
)
def test_the_pages_of_one_manual_are_no_products_to_choose_between(tmp_path, top, task):
    pages = {f"{top}{name}.md": f"# {name}\n\nThe logging config is a file." for name in ("logging", "config")}
    assert "| **" not in research(written(tmp_path, pages)).run(task).output


def test_every_heading_that_two_fact_sheets_share_is_a_topic_even_one_of_what_they_cannot_do():
    rows = table(ROOT / "examples" / "docs", "Compare Larkspur and Tidewire")
    assert len(rows) > 6
    assert rows["Weaknesses"][0].startswith("The mobile app cannot")


def test_named_topics_are_the_only_ones_and_a_rivals_page_fills_no_cell(manuals):
    rows = table(manuals, "Compare Acme and Zeta on logging and price")
    assert list(rows) == ["Overview", "logging", "price"]
    assert rows["price"][1] == "nothing found"


@pytest.mark.parametrize(
    ("question", "absent"),
    [
        ("Does Acme support rate limiting?", "rate limiting"),
        ("Does Acme support HTTP/2?", "HTTP/2"),
        ("Does Acme run on Python 3.1?", "Python 3.1"),
        ("Acme是否支持任务依赖？", "任务依赖"),
        ("Acme支持任务依赖吗？", "任务依赖"),
        ("Does Acme support Python 3.12?", None),
        ("Does Acme have a size limit?", None),
        ("Does Acme support plugins?", None),
        ("Does Acme support HTTP or Python?", None),
        ("Acme支持依赖注入吗？", None),
        ("Does Acme support plugins too?", None),
        ("Does Acme support Python 3.12 natively?", None),
        ("Acme是否支持依赖注入功能呢？", None),
        ("Acme支持依赖的注入吗？", None),
    ],
)
def test_a_feature_whose_words_are_only_scattered_is_said_to_be_missing(tmp_path, question, absent):
    pages = [
        "Acme supports a poll rate of 2 seconds. It answers with HTTP 200, and can limit the size of a reply.",
        "Acme runs on Python 3.12, and supports a plug-in.",
        "Acme 支持依赖注入。每天执行的任务都有日志。",
    ]
    report = research(written(tmp_path, {f"{at}.md": text for at, text in enumerate(pages)})).run(question).output
    assert re.findall("(?:not mention |没有提到)“(.*)”", report) == [absent] * bool(absent)


def test_a_name_that_only_unquoted_passages_have_is_said_to_be_missing():
    ssh = Source(location="a.md", text="SSH encrypts each session.")
    nfs = Source(location="b.md", text="The default port of NFS is 2049.")
    [answer] = findings([(Part(text="What is the default port of SSH?"), [nfs, ssh])], chinese=False).answers
    assert ([quote.source for quote in answer.quotes], answer.absent) == ([nfs.id], ["SSH"])


def test_a_table_with_an_empty_cell_says_that_the_product_may_have_the_feature(manuals):
    reports = [research(manuals).run(f"Compare Acme and Zeta on {it}").output for it in ("logging", "tapes")]
    assert ["does not mean that the product lacks it" in each for each in reports] == [False, True]


def test_a_name_is_not_found_in_a_common_word(tmp_path):
    text = "# Acme\n\nAcme is a chat app for teams.\n\n## Teams\n\nThe Team plan costs $8. Teams pay $9 for more."
    rows = table(written(tmp_path, {"acme.md": text, "notes.md": "Teams lunch at $3, as teams do."}), "Acme vs Teams")
    assert {cells[1] for cells in rows.values()} == {"nothing found"}


def test_in_a_shared_document_a_sentence_goes_to_the_thing_that_it_is_about(tmp_path):
    text = "Acme is a chat app. It costs $5.\n\nAcme Pro is a bigger one. It costs $9.\n\nLunch costs $3."
    rows = table(written(tmp_path, {"notes.md": text}), "Compare Acme and Acme Pro on price and colour")
    assert (rows["price"], rows["colour"]) == (["It costs $5.", "It costs $9."], ["nothing found"] * 2)


def test_a_manual_in_several_copies_is_still_quoted(tmp_path):
    text = "# Logging\n\nAcme logs each run to a file in the home folder."
    files = {f"acme/v{n}/logging.md": text for n in range(4)} | {"zeta.md": "Zeta is an archiver."}
    assert table(written(tmp_path, files), "Compare Acme and Zeta on logging")["logging"][0].startswith("Acme logs")


def test_a_limit_is_not_taken_for_a_pointer_to_other_text(tmp_path):
    files = {"青账.md": "# 价格\n\n每月 45 元。20 人以下免费。详情见以下表格。", "蓝账.md": "# 价格\n\n每月 9 元。"}
    assert table(written(tmp_path, files), "对比青账和蓝账的价格")["价格"][0] == "每月 45 元。20 人以下免费。"


def test_a_variable_an_add_on_and_a_passing_word_fill_no_cell(manuals):
    text = (
        "# Tips\n\nThe first group of the pattern becomes $1 in the name.\n\nacme-mail supports alerts by default.\n\n"
        "For speed reasons the old flag was given a shorter name.\n\n## acme-sms\n\nIt provides alerts to any phone."
    )
    rows = table(written(manuals, {"acme/tips.md": text}), "Compare Acme and Zeta on price, alerts and speed")
    assert [rows[topic][0] for topic in ("price", "alerts", "speed")] == ["nothing found"] * 3


def test_manuals_of_tables_and_lists_are_compared_in_the_tasks_language(tmp_path):
    files = {
        "qing/README.md": "# Qing\n\nQing is a ledger.\n\n## Security\n\nQing supports two-step login by default.",
        "qing/README.zh.md": "# Qing\n\nQing 是一款记账软件。"
        "\n\n## ✨ 特性\n\n- 支持按月导出报表\n- 发票识别、自动对账\n\n"
        "## 演示\n\n- [手机](https://qing.test)",
        "lan/README.md": "# Lan\n\nLan 是一款财务软件。"
        "\n\n## 模块\n\n|名称|说明|\n|-|-|\n|报表|每周自动生成|\n|自动对账|连接银行|",
    }
    rows = table(written(tmp_path, files), "对比Qing和Lan的报表和手机")
    assert rows == {
        "概况": ["Qing 是一款记账软件。", "Lan 是一款财务软件。"],
        "报表": ["支持按月导出报表", "名称: 报表; 说明: 每周自动生成"],
        "手机": ["没有找到"] * 2,
    }
    assert list(table(tmp_path, "对比Qing和Lan")) == ["概况", "自动对账"]


def test_rows_give_no_topics_to_manuals_with_enough_prose(manuals):
    for name in "acme", "zeta":
        notes = "\n\n".join(f"The disk in the rack is checked on day {n}." for n in range(45))
        written(manuals, {f"{name}/notes.md": f"{notes}\n\n|Key|Says|\n|-|-|\n|Colour|Supports red by default|"})
    assert "Colour" not in table(manuals, "Compare Acme and Zeta")


def test_an_opening_and_the_products_own_feature_come_before_other_sentences(manuals):
    files = {
        "acme/README.md": "# Acme\n\nSmall and quick backups for the laptops of a team. Acme's core is one thread.",
        "acme/alerts.md": "# Alerts\n\nMailgun supports alerts of every size and kind.\n\n```\nx\n```\n\n"
        "## Alerts by mail\n\nAlerts are sent by mail after each failed run.",
    }
    rows = table(written(manuals, files), "Compare Acme and Zeta on alerts")
    assert rows["Overview"][0].startswith("Small and quick")
    assert rows["alerts"][0].startswith("Alerts are sent")


def cell(folder, text, topic):
    """What is quoted on `topic` from a manual whose one page is `text`."""
    files = {"acme/page.md": text, "zeta/README.md": "Zeta is an archiver."}
    return table(written(folder, files), f"Compare Acme and Zeta on {topic}")[topic][0]


@pytest.mark.parametrize(
    ("topic", "text"),
    [
        ("Windows support", "# Why\n\nThe TarBall archiver runs on Windows and allows more. However, it is slow."),
        ("Windows support", "# Tuning\n\nAcme uses larger windows for a faster transfer."),
        ("alerts", "# Alternatives\n\nThe usual rival supports alerts by mail and by phone."),
        ("price", "# Using cold storage\n\nThe cheapest cloud charges $0.09 for each gigabyte."),
        ("alerts", "# Acme 2.1.0\n\nAcme supports alerts by mail in a first, rough form."),
        ("alerts", "# Acme 4 Migration Guide\n\n## Alerts\n\nRemoved the old alerts by mail."),
        ("limitations", "# Limiting bandwidth\n\nAcme can limit the use of the network."),
        ("events", "# Network\n\nAcme retries in the event of a failure."),
        ("Redis", "# Redis\n\nExample: examples/stores/redis.py (view online).\n\nNew in version 2.6."),
    ],
)
def test_what_is_said_of_something_else_fills_no_cell(tmp_path, topic, text):
    assert cell(tmp_path, text, topic) == "nothing found"


@pytest.mark.parametrize(
    ("topic", "text"),
    [
        (
            "platforms",
            "# Images\n\n## Machines\n\nStop it first.\n\nAcme may not fix these faults of platforms.",
        ),
        ("platforms", "# Development\n\n## Creating a new release\n\nAcme builds on all supported platforms."),
        ("price", "# Deploying\n\n## Hosts\n\nEach host provides its own pricing and support."),
    ],
)
def test_a_side_remark_in_a_long_manual_fills_no_cell(manuals, topic, text):
    made_long(written(manuals, {"acme/more/on/disks.md": text}))
    assert table(manuals, f"Compare Acme and Zeta on {topic}")[topic][0] == "nothing found"


def test_what_is_said_of_a_class_stands_under_its_name(tmp_path):
    page = "<h1>API</h1><dl><dt>class acme.Tape(size)<dd>It is quick.<dt>exception acme.Jam<dd>It cannot rewind.</dl>"
    [hit] = search_folder(written(tmp_path, {"a.html": page})).search("rewind")
    assert hit.title == "API › acme.Jam" and "quick" not in hit.text


def test_the_members_of_a_class_do_not_crowd_out_what_is_said_of_it(tmp_path):
    members = "".join(f"<dt>size_{n}<dd>The size of side {n}." for n in range(8))
    page = f"<h1>API</h1><dl><dt>class acme.Tape(size)<dd><p>It holds your backups.</p><dl>{members}</dl></dl>"
    assert not any("size_" in quote for quote in answer(tmp_path, {"a.html": page}, "What is Tape?"))


def test_a_site_that_sphinx_built_is_cited_by_its_pages(tmp_path):
    page, source = "<h1>Tapes</h1><p>Acme rewinds tapes.</p>", "Tapes\n=====\n\nAcme rewinds tapes."
    files = {"index.html": page, "_sources/index.rst.txt": source, "genindex.html": "<p>Tapes, rewinding</p>"}
    tool = search_folder(written(tmp_path, {**files, "searchindex.js": ""}))
    assert [hit.location for hit in tool.search("tapes")] == ["index.html"]
    (tmp_path / "searchindex.js").unlink()
    assert "genindex.html" in [hit.location for hit in tool.search("tapes")]


def test_a_heading_that_starts_with_the_products_name_is_a_topic(manuals):
    text = "# {0}: Pruning\n\n{0} prunes each archive after a week."
    written(manuals, {f"{name.lower()}/old.md": text.format(name) for name in ("Acme", "Zeta")})
    assert "Pruning" in table(manuals, "Compare Acme and Zeta")


def test_a_pointer_to_a_section_is_no_part_of_an_answer(tmp_path):
    written(tmp_path, {"a.md": "# 备份周期\n\n备份每天进行。参见第 6.3 节“备份周期”。"})
    report = research(tmp_path).run("备份周期是多久？").output
    assert "每天" in report and "参见" not in report


def test_a_highlight_does_not_conclude_from_a_sentence_that_is_left_out(manuals):
    text = "# Acme\n\nAcme is a backup program.\n\nDisks fail. Therefore, Acme supports:\n\n- tapes\n- clouds\n- discs"
    report = research(written(manuals, {"acme/README.md": text})).run("Compare Acme and Zeta").output
    assert "\n- Acme supports: tapes; clouds; discs. [" in report


@pytest.mark.parametrize(
    ("topic", "text", "quoted"),
    [
        ("price", "# Plans\n\nA team pays $9.50 for each person and month.", "for each person and month."),
        (
            "supported databases",
            "# Databases\n\nEach database is opened when a run starts.\n\nDatabases of two kinds are supported.",
            "are supported.",
        ),
        ("licence", "# License\n\nAcme is licensed to everyone for free.", "licensed to everyone for free."),
        ("logging", "# Runs\n\nAcme logs each run to a folder. tarball keeps none.", "each run to a folder."),
    ],
)
def test_the_general_statement_on_a_topic_is_quoted_whole(tmp_path, topic, text, quoted):
    assert cell(tmp_path, text, topic).endswith(quoted)


@pytest.mark.parametrize(
    ("topic", "text", "is_quoted"),
    [
        ("error correction", "# Errors\n\nAcme prints each error on the screen.", False),
        ("point-in-time recovery", "# Recovery\n\nAcme runs a recovery of its index after a crash.", False),
        ("user management", "# Well-known users of it\n\nThe package manager of the system uses Acme.", False),
        ("bandwidth limit", "# Speed\n\nAcme is limited only by the speed of your network and its bandwidth.", False),
        ("operators", "# Operations\n\nAcme isolates operations.", False),
        ("exceptions", "# Redirects\n\nAcme follows redirects for all verbs except one.", False),
        ("deployment options", "# Deployment\n\nAcme supports containers.", True),
        ("log rotation", "# Logs\n\nAcme supports the rotation of old files.", True),
        ("maximum file size", "# Limits\n\nThat gives a maximum file size of 281 terabytes in all.", True),
        ("response compression", "# Compression\n\nAcme uses gzip.", True),
        ("邮件告警", "# 失败\n\n默认提供邮件方式失败报警。", True),
        ("用户管理", "# 登录\n\n默认的管理员用户名是 root。", False),
        ("foreign keys", "# Foreign keys\n\nSection 4 describes the foreign keys that Acme supports.", False),
        ("request timeout", "# Worker timeout\n\nRaise it like so:\n\nOr look for slow requests.", False),
        ("compression", "# Compression\n\nSince: 1.2", False),
        ("price", "# Kits\n\nTapes\n\nPrice: $60\n\nDisks\n\nPrice: $20", False),
    ],
)
def test_one_word_of_a_topic_or_its_stem_is_too_little(tmp_path, topic, text, is_quoted):
    assert cell(tmp_path, text, topic) == (text.splitlines()[-1] if is_quoted else "nothing found")


def test_a_row_of_two_cells_is_quoted(tmp_path):
    files = {"acme.html": "<table><tr><td>Storage<td>50 GB<tr><td>Price<td>$80</table>", "zeta.md": "Zeta is a tool."}
    rows = table(written(tmp_path, files), "Compare Acme and Zeta on price and storage")
    assert [rows["price"][0], rows["storage"][0]] == ["Price: $80", "Storage: 50 GB"]


def test_a_built_site_is_presented_by_neither_its_legal_notice_nor_its_chapters(tmp_path):
    opening = "The Acme Backup Kit and Archiver is a set of tools for tapes."
    files = {
        "acme/legal.html": "<h1>Copyright</h1><p>Acme is a trademark of its makers.",
        "acme/start.html": f"<h1>Overview</h1><p>{opening}",
        "acme/dates.html": "<title>Dates</title><h1>Overview</h1><p>Acme supports six date functions.<h1>Bugs</h1>",
        "acme/trees.html": "<h2>7.1. Introduction</h2><p>Acme includes an implementation of trees.",
        "zeta.md": "Zeta is an archiver.",
    }
    rows = table(written(tmp_path, files), "Compare Acme and Zeta")
    assert rows["Overview"][0] == opening and not highlights(tmp_path)


@pytest.mark.parametrize(
    ("other", "topics"),
    [(["Logging", "Mounting", "Highlights"], ["Logging"]), (["Mounting"], ["Logging", "Tapes", "Mounting"])],
)
def test_a_topic_that_only_one_search_chose_gets_no_row_unless_a_person_named_it(manuals, other, topics):
    asked = {"Acme": ["Logging", "Tapes", "Highlights"], "Zeta": other}
    found = [(Part(text=it, compared=True, aspects=asked[it]), search_folder(manuals).naming(it)) for it in asked]
    assert [row.aspect for row in findings(found, chinese=False).rows] == ["Overview", *topics]


def made_long(manuals):
    notes = "# Notes\n\n" + "\n\n".join(f"The disk in the rack is checked on day {n}." for n in range(45))
    return written(manuals, {"acme/notes.md": notes, "zeta/notes.md": notes})


@pytest.mark.parametrize(
    ("acme", "zeta"),
    [
        ("# Tapes\n\nAcme supports tapes since its last release.", "# Releases\n\nZeta offers a release a year."),
        ("# Flags\n\n## -z ZONE\n\nAcme uses z as its zone.", "# Flags\n\n## -z ZONE\n\nZeta uses z as its zone."),
    ],
)
def test_neither_a_word_in_passing_nor_an_option_makes_a_sixth_topic(manuals, acme, zeta):
    rows = table(written(made_long(manuals), {"acme/more.md": acme, "zeta/more.md": zeta}), "Compare Acme and Zeta")
    assert set(rows) == {"Overview", *TOPICS}


def test_an_overview_may_give_a_nickname_or_an_aim(tmp_path):
    files = {
        "acme/README.md": "# Acme\n\nAcme is run by volunteers.\n\nAcme 'the Great' is a backup program for laptops.",
        "zeta/README.md": "# Zeta\n\nZeta supports tapes and disks.\n\nZeta is meant to be an archiver for servers.",
    }
    assert table(written(tmp_path, files), "Compare Acme and Zeta")["Overview"] == [
        "Acme 'the Great' is a backup program for laptops.",
        "Zeta is meant to be an archiver for servers.",
    ]


def test_a_third_products_manual_says_nothing_of_one_that_it_names_in_passing(manuals):
    written(manuals, {"other/logging.md": "# Logging\n\nEach run is logged to a file, and not to a socket as in Borg."})
    assert table(manuals, "Compare Acme and Borg on logging")["logging"][1] == "nothing found"


def test_an_overview_is_not_of_a_sponsor_and_may_speak_of_documentation(tmp_path):
    files = {
        "acme/README.md": "# Acme\n\nAcme backs up laptops.\n\nBigco is a cloud that pays for the work.",
        "zeta/README.md": "# Zeta\n\nZeta is a generator of project documentation.",
    }
    assert table(written(tmp_path, files), "Compare Acme and Zeta")["Overview"] == [
        "Acme backs up laptops.",
        "Zeta is a generator of project documentation.",
    ]


def test_an_overview_is_not_a_notice_an_advertisement_or_a_side_page(tmp_path):
    files = {
        "acme/README.md": "# This is acme2!\n\nAcme2 is still in beta.\n\n# About\n\nAcmeBackup (or Acme) is a vault.",
        "zeta/README-LOG.md": "# Zeta's log\n\nZeta's log is meant for other programs.",
        "zeta/README.md": "# Zeta\n\nZeta archives servers. Those have names, eg.\n\n```\nhost\n```",
        "qing/README.md": "资源分享：给大家推荐一个专注于量化研究的知识社区。\n\n## 安装\n\n安装命令行工具。",
    }
    assert table(written(tmp_path, files), "Compare Acme, Zeta and Qing")["Overview"] == [
        "AcmeBackup (or Acme) is a vault.",
        "Zeta archives servers.",
        "nothing found",
    ]


def test_a_step_of_the_setup_is_no_overview(tmp_path):
    files = {
        "qing/README.md": "# Qing\n\n扫码加入交流群。\n\n## 安装Qing\n\n安装 Qing 命令行工具。",
        "lan.md": "Lan 是账本。",
    }
    assert table(written(tmp_path, files), "对比Qing和Lan")["概况"] == ["没有找到", "Lan 是账本。"]


@pytest.mark.parametrize("step", ["", "1. Pick one.\n\n"])
def test_a_sentence_that_a_list_completes_is_quoted_with_its_items(tmp_path, step):
    listed = "Acme supports the following storage:\n\n- Tapes.\n- Disks\n- Clouds"
    text = f"# Storage\n\n{step}{textwrap.indent(listed, '   ' * bool(step))}"
    assert cell(tmp_path, text, "storage") == "Acme supports the following storage: Tapes; Disks; Clouds."


@pytest.mark.parametrize(
    "text",
    [
        "Run these on the storage:\n\n- Format\n- Mount\n- Check",
        "Zeta supports this storage:\n\n- Tapes\n- Disks\n- Clouds",
    ],
)
def test_a_list_of_steps_or_of_a_rivals_features_is_no_sentence(tmp_path, text):
    assert cell(tmp_path, f"# Storage\n\n{text}", "storage") == "nothing found"


def highlights(folder, task="Compare Acme and Zeta"):
    report = re.sub(r" ?\[S\w+\]|[\\*]", "", research(folder).run(task).output)
    lists = (each.splitlines() for each in report.split("\n### ")[1:])
    return {thing: [line.removeprefix("- ") for line in lines if line] for thing, *lines in lists}


def test_the_highlights_are_what_the_front_pages_offer_each_with_its_own_source(manuals):
    files = {
        "acme/README.md": "# Acme\n\nAcme is a backup program.\n\n## Media\n\nAcme supports tapes of every known make."
        "\n\n## Mail\n\nAcme provides a weekly digest for all of its users.",
        "acme/gevent.md": "# Gevent\n\n## Introduction\n\nSpeed: it provides a very quick event loop for all.",
        "zeta/README.md": "# Zeta\n\nZeta is an archiver.\n\nZeta supports:\n\n- Quotas\n- Tags\n- Many sites",
    }
    assert highlights(written(manuals, files)) == {
        "Acme": ["Acme supports tapes of every known make.", "Acme provides a weekly digest for all of its users."],
        "Zeta": ["Zeta supports: Quotas; Tags; Many sites."],
    }
    run = research(manuals).run("Compare Acme and Zeta")
    assert re.search(r"known make\. \[(\d+)\]\n- Acme provides .* users\. \[(?!\1\])\d+\]", run.report())
    assert highlights(manuals, "Compare Acme and Zeta on logging") == {}


def test_an_item_of_several_sentences_is_not_both_a_cell_and_a_highlight(manuals):
    item = "Failover: Acme moves a job to another node when its own node dies. It also tells the people on call."
    files = {
        "acme/README.md": f"# Acme\n\nAcme is a backup program.\n\n## Features\n\n- {item}\n- Tapes",
        "zeta/README.md": "# Zeta\n\nZeta is an archiver.\n\n## Failover\n\nZeta does a failover within a minute.",
    }
    report = research(written(manuals, files)).run("Compare Acme and Zeta").report()
    assert f"| {item} [" in report and report.count("people on call") == 1


@pytest.mark.parametrize(
    ("text", "listed"),
    [
        ("## Features\n\n- Tapes\n- quick restores", ["Tapes", "quick restores"]),
        ("## Highlights of features\n\n1. Tapes.\n2. ~~Quotas~~", ["Tapes."]),
        ("Here are some of Acme’s major features:\n\n- Tapes\n- Quotas", ["Tapes", "Quotas"]),
        ("It has many features, such as these:\n\n- Tapes\n- Quotas", ["Tapes", "Quotas"]),
        ("## Features\n\n- Tapes\n\nAcme does not need:\n\n- Root\n- Java\n- A server", ["Tapes"]),
        ("## Features\n\n- Tapes\n\n**Not supported**\n\n- Quotas", ["Tapes"]),
        ("## Features\n\nWe plan these features:\n\n- Quotas\n- Tags", NO_LIST),
        ("## Planned features\n\n- Quotas\n- Tags", NO_LIST),
        ("## 计划中的特性\n\n- 支持配额\n- 支持标签", NO_LIST),
        ("## Features\n\n- Tapes\n- [ ] Quotas\n- ❌ Tags\n\n### Coming soon\n\n- Clouds", ["Tapes"]),
        ("## Features\n\n### Next year\n\n- Clouds\n\n**Ideas**\n\n- Tags", ["Next year: Clouds", "Ideas: Tags"]),
        ("## Features\n\n### Compared with Borg\n\nBorg can mount archives of any size.", NO_LIST),
        ("## Features\n\nThe following are not supported yet.\n\n- Quotas", NO_LIST),
        ("## Features\n\nWe lack the following.\n\n**Storage**\n\n- Tapes", NO_LIST),
        (f"## Features\n\nVersion 3 is planned to add the following.\n\n{TAPES}", NO_LIST),
        (f"## Features\n\nPaid edition only:\n\n{TAPES}", ["Paid edition only: Name: Tapes; Use: Back up to LTO"]),
        ("## 特性\n\n可以将文件备份到任何地方。\n\n- 支持配额", ["可以将文件备份到任何地方。", "支持配额"]),
        ("Our partner offers these features:\n\n- Quotas\n- Tags", NO_LIST),
        ("以下功能已移除：\n\n- 配额\n- 标签", NO_LIST),
        ("## Request a feature\n\n- Open an issue", NO_LIST),
        ("## v2.0.0 (2026-01-01)\n\n### Features\n\n- Add quotas", NO_LIST),
        ("## Blog\n\n### Next year\n\nAcme offers tapes of every known make from May.", NO_LIST),
        ("## Features\n\n- [x] Tapes\n- Not working:\n  - Quotas", ["Tapes"]),
        ("Acme uses Black to keep its code in one format.", NO_LIST),
        (
            "## Features\n\nWhy use it:\n\n| Name | What |\n|---|---|\n| Tapes | All |",
            ["Why use it: Name: Tapes; What: All"],
        ),
        ("## Features\n\n- Tapes\n\nThe next release will add more.\n\n- Quotas", ["Tapes"]),
        ("## Rsync\n\n### Features\n\n- Quotas", NO_LIST),
        ("## Users\n\n- Bigco\n- Smallco", NO_LIST),
        (
            "## Features\n\n### Care\n\nDisks fill up. Acme prunes them daily.\n\nIt is fun.",
            ["Acme prunes them daily."],
        ),
        (
            "## Features\n\n- Media:\n  - Tapes.\n  - [ ] Discs\n  - Disks\n- Tags\n- Later:\n  - ❌ Clouds",
            ["Media (Tapes; Disks)", "Tags"],
        ),
        ("## 特性\n\n1. 作业治理\n   - 失效转移\n   - 自诊断\n2. 配额", ["作业治理（失效转移；自诊断）", "配额"]),
        ("## Features\n\n- Tapes\n- ❌ Clouds\n  - S3", ["Tapes"]),
        (
            "Acme supports:\n\n- Tapes\n- Clouds\n  - Only with a plug-in\n- Disks",
            ["Acme supports: Tapes; Clouds (Only with a plug-in); Disks."],
        ),
        ("## Features\n\nData can be packed:\n\n- lz4\n- zstd\n- lzma", ["Data can be packed: lz4; zstd; lzma."]),
    ],
)
def test_a_list_of_features_is_quoted_even_if_the_rival_has_none_of_them(tmp_path, text, listed):
    files = {
        "acme/README.md": f"# Acme\n\nAcme is a backup program.\n\n{text}",
        "zeta/README.md": "# Zeta\n\nZeta is an archiver.\n\n## Features\n\n- Mail",
    }
    assert highlights(written(tmp_path, files)) == {"Acme": listed, "Zeta": ["Mail"]}


def test_the_end_of_a_long_list_of_what_it_lacks_is_no_feature(tmp_path):
    lacking = "\n".join(f"- The missing thing number {n}, which other programs have" for n in range(40))
    text = f"# Acme\n\nAcme is a backup program.\n\n## Features\n\nAcme does not have:\n\n{lacking}\n\nSpeed\n\n- Tapes"
    folder = written(tmp_path, {"acme/README.md": text, "zeta.md": "Zeta is an archiver."})
    assert highlights(folder)["Acme"] == ["Speed: Tapes"]


def test_a_long_list_of_features_shows_that_it_is_cut(tmp_path):
    items = [f"The feature number {n}, which is told at some length" for n in range(40)]
    text = "# Acme\n\nAcme is a backup program.\n\n## Features\n\n- " + "\n- ".join(items)
    *shown, last = highlights(written(tmp_path, {"acme/README.md": text, "zeta.md": "Zeta is an archiver."}))["Acme"]
    assert (shown, last) == (items[: len(shown)], "The list goes on in") and len(shown) > 10


def test_features_in_two_languages_are_quoted_in_the_tasks(tmp_path):
    files = {
        "acme/README.md": "# Acme\n\nAcme is a backup program.\n\n## Features\n\n- Backs up tapes\n- Quotas\n- Tags",
        "acme/README_ZH.md": "# Acme\n\nAcme 是一个备份程序。\n\n## 特性\n\n- 支持磁带\n- 支持配额",
        "zeta.md": "Zeta is an archiver.",
    }
    assert highlights(written(tmp_path, files), "对比Acme和Zeta")["Acme"] == ["支持磁带", "支持配额"]
    assert highlights(tmp_path)["Acme"] == ["Backs up tapes", "Quotas", "Tags"]


def test_a_long_list_of_what_it_supports_is_cut_and_shows_it(tmp_path):
    items = "\n".join(f"- The cloud of maker {n}, in each of its regions" for n in range(15))
    said = cell(tmp_path, f"# Storage\n\nAcme supports this storage:\n\n{items}", "storage")
    assert re.fullmatch(r"Acme supports this storage: (The cloud of maker \d+, in each of its regions; )+…", said)


@pytest.mark.parametrize(
    ("text", "overview"),
    [
        (
            "# Acme\n\nSimple. Fast.\n\nAcme is the backup program for teams:\n\n- Tapes",
            "Acme is the backup program for teams",
        ),
        ("# Acme\n\n## 关于\n\nAcme是为团队开发的备份工具，特点如下：\n\n- 磁带", "Acme是为团队开发的备份工具"),
        ("# Acme\n\n支持磁带的备份工具\n\n## 声明\n\nAcme 是由爱好者维护的项目。", "支持磁带的备份工具"),
        ("# Acme\n\nEnglish · 简体中文 · 日本語\n\nA quick backup tool.", "A quick backup tool."),
        ("# Acme\n\nGitHub Build Status\n\nA quick backup tool.", "A quick backup tool."),
        ("# Acme\n\nLooking for new maintainers\n\nA quick backup tool.", "A quick backup tool."),
        (
            "# Acme\n\nSync files with one command.\n\n```\nx\n```\n\nA new Python is needed.",
            "Sync files with one command.",
        ),
        ("# Keeper - for teams\n\nKeeper is a backup program.", "Keeper is a backup program."),
        ("# Acme, a Blog Generator\n\nAcme makes sites from text.", "Acme makes sites from text."),
        ("More films: setup, usage\n\n# What is Acme?\n\nAcmeBackup keeps files.", "AcmeBackup keeps files."),
    ],
)
def test_an_overview_as_projects_write_it(tmp_path, text, overview):
    folder = written(tmp_path, {"acme/README.md": text, "zeta.md": "Zeta is an archiver."})
    assert table(folder, "Compare Acme and Zeta")["Overview"][0] == overview


def test_an_overview_fills_no_cell_of_a_topic_that_was_not_asked_for(manuals):
    written(manuals, {"zeta/Laptops.md": "# Laptops\n\nZeta supports laptops of every make."})
    assert list(table(manuals, "Compare Acme and Zeta")).count("Laptops") == 0


@pytest.mark.parametrize(
    ("topic", "text", "is_quoted"),
    [
        ("Windows support", "Acme supports a window size of any length.", False),
        ("Windows support", "Acme runs on Windows and Linux.", True),
        ("customer support", "Acme is used by 4,000 customers in Europe.", False),
        ("HTTP/2", "Acme supports HTTP 2 by default.", True),
        ("HTTP/2", "Acme supports HTTP 103 hints.", False),
        ("HTTP/2", "Acme supports HTTP/2 by default.", True),
        ("supported platforms", "Acme supports each major operating system.", True),
        ("high availability", "Acme provides HA with two servers.", True),
    ],
)
def test_a_named_topic_is_found_by_another_name_and_not_by_a_likeness(tmp_path, topic, text, is_quoted):
    assert cell(tmp_path, f"# Notes\n\n{text}", topic) == (text if is_quoted else "nothing found")


def test_a_named_topic_is_found_late_in_a_sentence_of_the_front_page(tmp_path):
    text = (
        "With quick input and output, Acme can scale to tens of thousands of open connections, which suits WebSockets."
    )
    files = {"acme/README.md": f"# Acme\n\nAcme is a server.\n\n## Size\n\n{text}", "zeta.md": "Zeta is a server."}
    assert table(written(tmp_path, files), "Compare Acme and Zeta on WebSockets")["WebSockets"][0] == text


def test_an_answer_starts_with_what_is_asked_keeps_its_caveat_and_does_not_point_away(manuals):
    text = "Acme supports many hosts. Acme stores tapes. It costs extra. See the page on tapes for more information."
    report = research(written(manuals, {"acme/use.md": f"# Use\n\n{text}"})).run("Does Acme support tapes?").output
    assert re.findall(r"(?m)^- (.*) \[S", report) == ["Acme stores tapes. It costs extra.", "Acme supports many hosts."]


def test_an_overview_is_not_a_remark_far_down_the_page(tmp_path):
    files = {
        "acme/README.md": "# Acme\n\n## Windows\n\nAcme is a project with little money.",
        "acme/docs/index.md": "# Acme\n\nAcme is a backup program for laptops.",
        "zeta/README.md": "# Zeta\n\nZeta is:\n\n- an archiver\n- small\n- free",
    }
    assert table(written(tmp_path, files), "Compare Acme and Zeta")["Overview"] == [
        "Acme is a backup program for laptops.",
        "Zeta is: an archiver; small; free.",
    ]


def test_an_opening_that_three_pages_repeat_is_still_the_overview(tmp_path):
    pages = {"README": "Acme", "index": "Welcome", "intro": "Introduction"}
    files = {f"acme/{name}.md": f"# {title}\n\nAcme is a backup program." for name, title in pages.items()}
    rows = table(written(tmp_path, files | {"zeta.md": "Zeta is an archiver."}), "Compare Acme and Zeta")
    assert rows["Overview"][0] == "Acme is a backup program."


def test_a_tagline_is_the_overview_if_the_readme_has_none(tmp_path):
    remarks = "\n\n".join(f"The build number {n} is kept for a year." for n in range(4))
    files = {
        "acme/README.md": f"# Acme\n\n## Builds\n\n{remarks}",
        "acme/docs/index.md": "# Acme\n\nQuick backups for laptops and servers.",
        "zeta.md": "Zeta is an archiver.",
    }
    assert table(written(tmp_path, files), "Compare Acme and Zeta")["Overview"][0].startswith("Quick backups")


@pytest.mark.parametrize("folder", ["content", "docs/source", "docs/src"])
@pytest.mark.parametrize(
    ("title", "is_told"), [("Acme - Quick backup server", True), ("Acme - The user documentation", False)]
)
def test_a_landing_pages_title_is_the_overview_if_it_says_what_the_thing_is(tmp_path, folder, title, is_told):
    files = {
        f"acme/{folder}/index.md": f"---\ntitle: {title}\n---\n\n## Sleep well\n\nThousands of teams trust it.",
        f"acme/{folder}/keys.md": "# Keys\n\nAcme keeps its keys in a file.",
        "zeta.md": "Zeta is an archiver.",
    }
    assert (table(written(tmp_path, files), "Compare Acme and Zeta")["Overview"][0] == title) == is_told


def test_a_sentence_that_names_an_option_is_no_instruction(manuals):
    text = "Zeta compresses each block, and you can set how much with the option --level."
    written(manuals, {"zeta/Compression.rst": f"Compression\n===========\n\n{text}"})
    assert table(manuals, "Compare Acme and Zeta")["Compression"][1] == text


def test_the_highlights_do_not_repeat_the_overview_from_another_page(manuals):
    offer = "supports tapes, disks and clouds of every known make and size."
    files = {
        "acme/README.md": f"# Acme\n\nAcme is a backup program. It {offer}",
        "acme/docs/index.md": f"# Acme\n\n## Media\n\nAcme {offer}\n\nAcme provides a weekly digest for all its users.",
        "zeta/README.md": "# Zeta\n\nZeta is an archiver.\n\nZeta supports:\n\n- Quotas\n- Tags\n- Many sites",
    }
    rows = table(written(manuals, files), "Compare Acme and Zeta")
    assert offer in rows["Overview"][0]
    assert highlights(manuals)["Acme"] == ["Acme provides a weekly digest for all its users."]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.md", "# Acme\n\n## Features\n\n- Media (TODO)\n  - Supports tapes\n- Sites\n  - Supports quotas"),
        ("README.rst", "Features\n========\n\n- Media (TODO)\n\n  - Supports tapes\n\n- Sites\n\n  - Supports quotas"),
    ],
)
def test_an_item_under_a_planned_one_is_not_quoted_as_a_feature(tmp_path, name, text):
    folder = written(tmp_path, {f"acme/{name}": text, "zeta.md": "Zeta is an archiver."})
    rows = table(folder, "Compare Acme and Zeta on tapes and quotas")
    assert [rows["tapes"][0], rows["quotas"][0]] == ["Media (TODO): Supports tapes", "Supports quotas"]


def test_a_topic_with_two_names_has_both_and_not_the_half_that_they_share(tmp_path):
    files = {
        "qing/README.md": "# Qing\n\nQing 是账本。\n\n## 自动备份\n\nQing 支持每天夜里自动备份全部账目。",
        "lan/README.md": "# Lan\n\nLan 是账本。\n\n## 异地备份\n\nLan 提供异地备份，账目存在两个城市。",
    }
    [_, (topic, cells)] = table(written(tmp_path, files), "对比Qing和Lan").items()
    assert set(topic.split(" / ")) == {"自动备份", "异地备份"}
    assert cells == ["Qing 支持每天夜里自动备份全部账目。", "Lan 提供异地备份，账目存在两个城市。"]


def test_a_chinese_question_about_an_absent_product_says_so(tmp_path):
    folder = written(tmp_path, {"qing.md": "# 路由策略\n\n支持轮询和随机两种路由策略。"})
    assert "没有提到“Zeta”" in research(folder).run("Zeta支持哪些路由策略？").output


def test_a_sentence_answers_before_rows_that_only_have_the_words_in_their_columns(tmp_path):
    rows = "|Name|File uploads|\n|-|-|\n" + "".join(f"|{name}|no|\n" for name in "abcdef")
    text = f"# Forms\n\n{rows}\n# File uploads\n\nFile uploads are kept on disk."
    assert "\n\n- File uploads are kept" in research(written(tmp_path, {"a.md": text})).run("File uploads?").output


def test_the_answering_sentence_comes_first_without_its_footnote_and_code_is_no_answer(tmp_path):
    text = "The bridge is red. The bridge opened in 1937.[4] Gulls nest on it.\n\n    the bridge opened in 1066"
    report = research(written(tmp_path, {"a.md": text})).run("When did the bridge open?").output
    assert re.search(r"\n\n- The bridge opened in 1937\. \[S", report)
    assert "1066" not in report


def test_an_answer_from_another_folder_than_the_one_asked_about_says_so(manuals):
    written(manuals, {"zeta/repair.md": "# Repair\n\nDamaged blocks are mended with parity codes."})
    assert "- Damaged blocks are mended" in research(manuals).run("Does Zeta mend damaged blocks?").output
    assert "- *From zeta:* Damaged blocks" in research(manuals).run("Does Acme mend damaged blocks?").output


def test_another_products_price_is_no_answer(tmp_path):
    folder = written(tmp_path, {"acme.md": "The plan costs $5.", "zeta.md": "The plan costs $9."})
    assert re.findall(r"\$\d", research(folder).run("What does Acme cost?").output) == ["$5"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "task", "openings", "topic"),
    [
        ("backup", "Compare restic and Kopia", ["restic is a backup program", "Kopia is a fast"], "Encryption"),
        ("schedulers", "对比XXL-JOB和ElasticJob", ["XXL-JOB是一个分布式任务调度平台", "ElasticJob 是面向"], "分片"),
    ],
)
def test_published_manuals_are_compared_in_whole_sentences(shared_data, folder, task, openings, topic):
    rows = table(shared_data / "manuals" / folder, task)
    assert all(map(str.startswith, next(iter(rows.values())), openings))
    assert topic in rows
    assert len(rows) > 5
    assert all(cell.rstrip(")").endswith(tuple(".。；;")) for cells in rows.values() for cell in cells)


@pytest.mark.slow
def test_questions_on_other_subjects_find_nothing(shared_data):
    lines = (shared_data / "xquad" / "questions.en.jsonl").read_text("utf-8").splitlines()
    questions = [json.loads(line)["question"] for line in random.Random(0).sample(lines, 40)]
    flow = research(shared_data / "manuals" / "backup")
    run = flow.run("Is tap water safe to drink?")
    assert "Nothing found" in run.output and "The searches found nothing." in run.report().partition("\n")[0]
    assert sum("\n- " in flow.run(question).output for question in questions) <= 3


@pytest.fixture(scope="module")
def large_folder(tmp_path_factory):
    """Large enough that a word which it never uses says much."""
    parts = "".join(
        f"## Part {n}\n\nThe tape number {n} is on shelf {n * 7}. 第{n}盘磁带在架上。\n\n" for n in range(600)
    )
    files = {
        "acme/tapes.md": f"# Tapes\n\n{parts}",
        "acme/safety.md": "# Ransomware\n\nObject locks keep ransomware from deleting a backup.",
        "acme/alerts.md": "# 钉钉告警\n\n失败后发送钉钉消息。\n\n# Docker 镜像\n\n官方提供 Docker 镜像。",
        "bolt/index.md": "# Bolt\n\nBolt copies disks.",
    }
    return search_folder(written(tmp_path_factory.mktemp("manual"), files))


@pytest.mark.parametrize(
    ("question", "caveat", "quoted"),
    [
        ("Does Acme repel ransomware?", "No document has “repel”. The nearest passages:", "Object locks"),
        ("Acme 可以通知钉钉吗？", "文档中没有“可以通知”，最接近的段落是：", "发送钉钉消息"),
        ("Acme 能不能用 Docker？", "文档中没有“用”，最接近的段落是：", "Docker 镜像"),
        ("Acme 有没有 Docker 镜像？", "", "Docker 镜像"),
    ],
)
def test_a_word_that_the_manual_never_uses_does_not_hide_its_answer(large_folder, question, caveat, quoted):
    *_, said, quotes = research(large_folder).run(question).output.split("\n\n")
    assert quoted in quotes.partition("\n")[0]
    assert said == caveat or (said.startswith("> ") and not caveat)


@pytest.mark.parametrize(
    "question", ["Can Acme bake sourdough?", "Do insurers repay ransomware?", "Does Acme insure ransomware victims?"]
)
def test_one_known_word_does_not_make_another_subject_the_manuals_own(large_folder, question):
    assert "Nothing found" in research(large_folder).run(question).output


def test_no_word_is_called_missing_if_the_web_has_it(large_folder):
    hits = [("https://acme.test/", "Acme", "Acme can repel ransomware.")]
    with SearchServer("tavily", lambda query: [] if "?" in query else hits) as server:
        output = research(large_folder, web=server.tool()).run("Does Acme repel ransomware?").output
    assert "can repel" in output and "No document has" not in output


def answer(folder, files, question):
    report = re.sub(r" ?\[S\w+\]|\\", "", research(written(folder, files)).run(question).output)
    return [line[2:] for line in report.splitlines() if line.startswith("- ")]


@pytest.mark.parametrize(
    ("page", "question", "first"),
    [
        (
            "<dl><dt>page_cost (int)<dd>The default is 2.<dt>shared_pool (int)<dd>The default is 128MB.</dl>",
            "What is the default of shared_pool?",
            "shared_pool: The default is 128MB.",
        ),
        (
            "<ul><li>The Tape Kit.<p>Cost: $60</p><li>The Cipher Kit.<p>It is small.<p>Cost: $20</p></ul>",
            "What does the Cipher Kit cost?",
            "The Cipher Kit. Cost: $20",
        ),
        ("<p>Bolt is a rival. It has websockets.", "Are there websockets?", "Bolt is a rival. It has websockets."),
        ("<p>The port is the usual one (which is\n5432).", "Which port?", "The port is the usual one (which is 5432)."),
    ],
)
def test_a_quotation_has_what_it_is_about(tmp_path, page, question, first):
    assert answer(tmp_path, {"acme.html": f"<h1>Notes</h1>{page}"}, question)[0] == first


@pytest.mark.parametrize(
    "lines",
    [
        ["Acme stores tapes. It rewinds tapes. It labels tapes."],
        ["- Free help", "- No contract", "Tapes are small.", "Cost: $60", "Disks are large.", "Cost: $20"],
        ["Tapes are small.", "Cost: $60", "- Free help", "- No contract", "Disks are large.", "Cost: $20"],
        ["- Tapes: many", "- Cost: $60 new", "- Cost: $20 used"],
        [
            "Tapes are cheap.",
            "- The cost of a single new tape: $5",
            "- The cost of a whole box of them: $9",
            "- OS: any",
        ],
    ],
)
def test_quotations_are_neither_repeated_nor_lost_nor_joined_to_another_item(tmp_path, lines):
    quoted = answer(tmp_path, {"acme.md": "# Use\n\n" + "\n\n".join(lines)}, "What do tapes cost?")
    assert sorted(quoted) == sorted(line.removeprefix("- ") for line in lines)


def test_a_rivals_longer_quotation_does_not_take_the_place_of_a_products_own(tmp_path):
    files = {
        "acme/a.md": "# Media\n\nTapes work.",
        "zeta/a.md": "# Storage\n\nTapes work. It costs extra to use tapes.",
    }
    assert "*From acme:* Tapes work." in answer(tmp_path, files, "Do tapes work in Acme or in Zeta?")


@pytest.mark.parametrize(
    ("text", "question", "absent"),
    [
        ("Acme runs backups on cloud storage.", "Does Acme run backups on Яндекс cloud storage?", ["Яндекс"]),
        ("数据库支持 MySQL5.7 和 Node.js。", "数据库是否能够支持 mysql 和 nodejs？", []),
    ],
)
def test_a_name_is_missed_in_any_alphabet_but_not_for_its_punctuation(tmp_path, text, question, absent):
    report = research(written(tmp_path, {"acme.md": text})).run(question).output
    assert text in report and re.findall("“(.*?)”", report) == absent


def test_a_readmes_sections_in_lower_case_are_topics(tmp_path):
    text = "# {0}\n\n{0} is a tool.\n\n## encryption\n\n{0} encrypts each archive automatically."
    files = {f"{name}/README.md": text.format(name) for name in ("Acme", "Zeta")}
    assert "Encryption" in table(written(tmp_path, files), "Compare Acme and Zeta")


@pytest.mark.parametrize("question", ["VLOOKUP 函数的参数可以省略吗？", "函数 vlookup 的参数可以省略吗？"])
def test_an_answer_says_that_it_lacks_the_name_in_a_chinese_question(tmp_path, question):
    report = research(written(tmp_path, {"a.md": "函数的参数可以省略。"})).run(question).output
    assert "没有提到“vlookup”" in report.lower()


def test_an_empty_cell_beside_a_tick_says_no_and_a_footnote_is_not_quoted_alone(tmp_path):
    text = "| Feature | Pro | Acme |\n|---|---|---|\n| Tapes | ✓ | |\n\n\\*\\* Slow. It cannot rewind tapes."
    assert answer(tmp_path, {"acme.md": text}, "Does Acme support tapes?") == ["Feature: Tapes; Pro: ✓; Acme: —"]


def test_an_item_is_quoted_with_the_words_that_deny_it(tmp_path):
    files = {"acme.md": "Acme does not have:\n\n- Quotas for each user\n- Tapes of any make"}
    assert answer(tmp_path, files, "Does Acme support tapes?")[0] == "Acme does not have: Tapes of any make"


@pytest.mark.parametrize(
    ("text", "question", "quoted"),
    [
        ("# Settings\n\n## broker_ssl\n\nDefault: off.", "What is the default broker?", "broker_ssl: Default: off."),
        ("# FAQ\n\n## Is pickle needed?\n\nNo, it is not.", "Is pickle needed?", "Is pickle needed? No, it is not."),
    ],
)
def test_an_answer_is_quoted_with_the_option_or_question_that_it_is_about(tmp_path, text, question, quoted):
    assert answer(tmp_path, {"acme.md": text}, question) == [quoted]


def test_answers_about_two_products_say_whose_they_are(manuals):
    assert sorted(answer(manuals, {}, "How do Acme and Zeta compress blocks?")[:2]) == [
        "*From acme:* Acme compresses each block at home.",
        "*From zeta:* Zeta compresses each block at work.",
    ]


def test_a_number_in_an_old_pages_path_is_no_claim(tmp_path):
    written(tmp_path, {"acme/blog/release-1170.md": "# Locks\n\nAcme now writes lock files."})
    report = research(tmp_path).run("Does Acme write lock files?").report()
    assert "*From acme/blog › Locks:* Acme now writes lock files." in report and "⚠" not in report


@pytest.mark.parametrize(
    ("topic", "text"),
    [
        ("PyPy", "# Install\n\nAcme is listed in PyPI."),
        ("C extensions", "# Extensions\n\nAcme supports extensions."),
        ("Python 2", "# Python\n\nAcme supports Python 3."),
        ("Windows", "# Windows\n\nUse port=1 here. This option is not supported on Windows."),
        ("pipelining", "# Migration to 2.x\n\n## Pipelining\n\nAcme supports pipelining."),
    ],
)
def test_a_cell_stays_empty_if_only_something_else_is_spoken_of(tmp_path, topic, text):
    assert cell(tmp_path, text, topic) == "nothing found"


def test_an_answer_from_a_change_log_names_the_version(tmp_path):
    files = {"acme/CHANGELOG.md": "# v1.0.0\n\nAcme now writes only to tapes."}
    assert answer(tmp_path, files, "Does Acme write to tapes?") == [
        "*From acme/CHANGELOG.md › v1.0.0:* Acme now writes only to tapes."
    ]


def test_neither_a_sponsor_nor_another_product_speaks_for_a_product(manuals):
    aside = "Those who have outgrown one disk, and want more than a simple tool can offer, often move to Borg for S3."
    text = f"Our sponsors\n\nScan your whole tree with Scanco.\n\n{aside}"
    rows = table(written(manuals, {"acme/README.md": text}), "Compare Acme and Zeta on S3")
    assert [cells[0] for cells in rows.values()] == ["nothing found"] * 2


def test_an_answer_that_leads_to_a_list_has_its_items(tmp_path):
    files = {"acme/use.md": "# Use\n\nAcme supports these backends:\n\n- Local disks\n- Tapes\n- Amazon S3"}
    assert answer(tmp_path, files, "Which backends does Acme support?") == [
        "Acme supports these backends: Local disks; Tapes; Amazon S3."
    ]


def test_a_window_is_no_answer_about_windows(tmp_path):
    files = {"acme/a.md": "# Flow\n\nAcme has a small window.", "acme/b.md": "# Hosts\n\nAcme needs Windows 11."}
    assert answer(tmp_path, files, "Does Acme run on Windows?") == ["Acme needs Windows 11."]


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("To prune tapes, run:\n\n```\nacme prune --all\n```", "To prune tapes, run: acme prune --all"),
        ("To prune tapes, run:\n\n```\ncd tapes\nrm old\n```", "To prune tapes, run:"),
        ("You cannot prune tapes:\nthey are written once.", "You cannot prune tapes: they are written once."),
    ],
)
def test_a_sentence_that_ends_in_a_colon_comes_with_the_line_that_completes_it(tmp_path, text, quote):
    assert answer(tmp_path, {"acme/use.md": f"# Use\n\n{text}"}, "How do I prune tapes?") == [quote]


@pytest.mark.parametrize(
    ("question", "other", "best"),
    [
        ("What is the default tape timeout?", "The tape timeout is a setting.", "Its default is 30."),
        ("Which tape formats does Acme support?", "Tape formats vary.", "The formats are LTO, DAT, and DLT."),
    ],
)
def test_the_kind_of_thing_that_is_asked_for_comes_first(tmp_path, question, other, best):
    title = "Tape timeout" if "timeout" in question else "Tape formats"
    assert answer(tmp_path, {"acme/use.md": f"# {title}\n\n{other}\n\n{best}"}, question)[0] == best


def test_whether_it_runs_on_something_is_answered_from_a_passage_that_names_that(tmp_path):
    files = {
        "acme/run.md": "# Running Acme\n\nAcme can run on one machine or run on many.",
        "acme/faq.md": "# Limits\n\nWe have little money, so Solaris is not supported.",
    }
    assert answer(tmp_path, files, "Does Acme run on Solaris?")[0].endswith("Solaris is not supported.")


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("# FAQ\n\n**Must I stop Acme to swap tapes?**\n\nNo, never.", "Must I stop Acme to swap tapes? No, never."),
        ("# FAQ\n\n## Must I stop Acme to swap tapes?\n\nNo, never.", "Must I stop Acme to swap tapes? No, never."),
    ],
)
def test_a_question_is_quoted_only_with_its_answer(tmp_path, text, quote):
    files = {"acme/faq.md": f"{text}\n\nAcme marks old tapes.", "acme/all.md": "Do I stop Acme when I swap old tapes?"}
    found = answer(tmp_path, files, "Must I stop Acme to swap tapes?")
    assert found[0] == quote and not any(each.endswith("?") for each in found)


@pytest.mark.parametrize(
    ("lines", "question", "wrong"),
    [
        (["Log in. Then run:", "    acme keep", "Stop it. Then run:", "    acme erase"], "What do I run?", "acme keep"),
        (["    ls -a", "lists hidden tapes, and", "    ls -d"], "How do I list hidden tapes?", "ls -d"),
        (["To start or stop it, run", "    acme up", "and", "    acme down"], "How do I stop it?", "acme up"),
        (["要启动或停止服务，请执行", "    acme up", "以及", "    acme down"], "如何停止服务？", "acme up"),
        (["To upgrade it, run:", "    acme stop", "```\nacme upgrade\n```"], "How do I upgrade it?", "acme stop"),
        (["How do I erase tapes?", "    acme erase", "Use init for a new one."], "How do I erase tapes?", "? Use"),
        (["- Is it cheap?", "- Are tapes safe?", "Yes, asking takes time."], "Are tapes safe?", "? Yes"),
        (["## Is Acme free?", "It costs nothing. Some ask if we spy. No, never."], "Is Acme free?", "? No"),
        (["| Plan | SSO |\n|---|---|\n| Basic | ? |\n| Pro | yes |"], "Does the Basic plan have SSO?", "? Plan"),
    ],
)
def test_a_quotation_is_not_joined_to_what_only_stands_near_it(tmp_path, lines, question, wrong):
    found = answer(tmp_path, {"acme.md": "\n\n".join(["# Use", *lines])}, question)
    assert found and not any(wrong in each for each in found)


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("To erase tapes, run\n\n    acme erase\n\nThat is all.", "To erase tapes, run acme erase"),
        ("Can I erase tapes?\n\n    acme erase\n\nUse init for a new one.", "Can I erase tapes? acme erase"),
        ("## Can I erase tapes?\n\nNo.\n\nAcme keeps them.", "Can I erase tapes? No."),
        ("Is it free? Can I erase tapes?\n\nYes. No.", "Is it free? Can I erase tapes? Yes."),
        ("Can I erase tapes? (since 2.0)\n\nNo.", "Can I erase tapes? (since 2.0) No."),
        ("Acme is old. " * 45 + "\n\nCan I erase tapes?\n\nNo. " + "They last. " * 20, "Can I erase tapes? No."),
        ("Acme erases tapes of:\n\n- HP\n- IBM\n- Sony\n\n  Slowly.\n- Fuji", "Acme erases tapes of: HP; IBM; Sony; …"),
    ],
    ids=["code", "only code", "one word", "two questions", "a remark", "a full passage", "a list that goes on"],
)
def test_a_quotation_has_all_that_belongs_to_it(tmp_path, text, quote):
    assert answer(tmp_path, {"acme.md": f"# Use\n\n{text}"}, "Can I erase tapes?")[0].startswith(quote)


def test_an_example_of_what_not_to_do_is_no_feature(tmp_path):
    page = "# Threads\n\nYou can share one Acme connection between all threads:\n\n```\nx\n```\n\n"
    assert cell(tmp_path, page + "This corrupts data in threads.", "threads") == "This corrupts data in threads."


def test_verification_is_found_where_a_manual_says_verify(tmp_path):
    page = "# Verifying\n\nAcme verifies each archive after it is written."
    assert cell(tmp_path, page, "verification") == "Acme verifies each archive after it is written."


@pytest.mark.parametrize(
    ("name", "page", "overview"),
    [
        ("Acme2", "# Acme\n\nAcme is a backup program for laptops.", "Acme is a backup program for laptops."),
        ("acme-python", "# acme\n\nacme是一款笔记本备份工具。", "acme是一款笔记本备份工具。"),
        ("Acme", "## 工具介绍\n\nAcme全称A Copy Maker，是一款备份工具。", "Acme全称A Copy Maker，是一款备份工具。"),
    ],
)
def test_an_overview_is_found_under_another_name_or_heading(tmp_path, name, page, overview):
    files = {f"{name}/README.md": page, "zeta/README.md": "Zeta is an archiver."}
    assert table(written(tmp_path, files), f"Compare {name} and Zeta")["Overview"][0] == overview


@pytest.mark.parametrize("lead", ["## 特性和亮点", "## 亮点功能", "## 功能概览", "该工具具有以下特点与优势："])
def test_chinese_readmes_announce_features_in_many_words(tmp_path, lead):
    page = f"# Acme\n\nAcme是一款备份工具。\n\n{lead}\n\n- 增量备份很快\n- 每个文件都加密"
    folder = written(tmp_path, {"acme/README.md": page, "zeta/README.md": "Zeta是一款归档工具。"})
    assert "- 每个文件都加密" in research(folder).run("对比Acme和Zeta").output
