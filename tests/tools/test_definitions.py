"""A question of what a thing is finds the sentence that says so, and not those that name it most often."""

import random

import pytest

from troupeflow import research, search_folder

ACME, VAULT = "Acme is a backup tool for small teams.", "A vault is the place where copies are kept."
ZETA_VAULT, SHARD = "Vault: A Vault holds the keys of one user.", "分片是指把一个任务拆成多个部分。"
COMMANDS = (
    "Run acme vault list to list each Acme vault. Run acme vault check to check an Acme vault. 分片，分片，分片。"
)
FILES = {
    "acme/README.md": f"# Welcome\n\n{ACME} It runs on Linux, and its users keep their photos and their letters in it.",
    "acme/terms.md": f"# Terms\n\nThese words come up again and again in all the other pages. {VAULT}\n\n{SHARD}",
    "acme/CHANGELOG.md": "# Acme\n\nAcme is a little faster. The vault is a little smaller.",
    "zetadocs/design.md": f"# Design\n\nThis page has the words that the source code uses most often.\n\n{ZETA_VAULT}",
    **{
        f"acme/{n}.md": f"# Acme vault 分片 {n}\n\n{COMMANDS} {' '.join(f'w{n}x{at}' for at in range(9))}"
        for n in range(8)
    },
}


@pytest.mark.parametrize(
    ("within", "question", "answer"),
    [
        ("acme", "What is Acme?", ACME),
        ("acme", "what's acme used for", ACME),
        ("acme", "What is a vault?", VAULT),
        ("acme", "What are vaults?", VAULT),
        ("", "What is a vault in Acme?", VAULT),
        ("", "What is a vault in ZetaDocs?", ZETA_VAULT),
        ("", "什么是分片？", SHARD),
        ("", "Acme 中的分片是什么意思", SHARD),
    ],
)
def test_the_definition_is_the_first_hit_and_the_first_quotation(folder, within, question, answer):
    root = folder(FILES) / within
    assert answer in search_folder(root).search(question)[0].text
    assert answer in next(line for line in research(root).run(question).output.splitlines() if line.startswith("- "))


def test_a_definition_outside_the_searched_path_is_no_hit(folder):
    found = search_folder(folder(FILES)).search("What is a vault?", path="zetadocs")
    assert [it.location for it in found] == ["zetadocs/design.md"]


@pytest.mark.parametrize(
    "task",
    [
        "What is Acme?",
        "tell me about acme",
        "Acme",
        "Give me an overview of Acme",
        "What does Acme do?",
        "What are Acme's main features?",
        "Acme 是什么？",
        "Acme 有哪些功能",
        "Acme 简介",
    ],
)
def test_a_product_with_a_folder_is_presented(folder, task):
    assert f"** | {ACME}" in research(folder(FILES)).run(task).output


@pytest.mark.parametrize("task", ["What is the Acme key?", "Who made Acme?", "What is in Acme?", "Acme 有什么问题"])
def test_another_question_on_it_is_not_taken_for_that(folder, task):
    assert "| ---" not in research(folder(FILES)).run(task).output


@pytest.mark.parametrize("name", ["Zeta", "ZetaDocs"])
def test_the_ending_of_a_folders_name_may_belong_to_the_product(folder, name):
    assert research(folder(FILES)).run(f"Should we use Acme or {name}?").output.startswith(f"# Acme vs {name}\n")


HANDBOOK = {
    "Pricing.md": "# Pricing\n\nThe price is $8 a month.\n\nPrice is a worry for many buyers.",
    "notice.md": "# Leaving\n\nThe notice period is a matter of law.\n\nThe notice period is 30 days.",
    "refunds/policy.md": "# Money back\n\nYou can ask for a refund within 14 days.",
    "2023/report.md": "# Report\n\nRevenue was $5 million.\n\nRevenue is a concern of the board.",
    "年假.md": "# 年假\n\n员工每年有 10 天年假。\n\n年假是公司福利的一部分。",
}


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        ("What is the price?", "$8"),
        ("What is the notice period?", "30 days"),
        ("What is revenue in 2023?", "$5 million"),
        ("年假是什么？", "10 天"),
        ("Pricing", "$8"),
        ("What are refunds?", "14 days"),
    ],
)
def test_neither_a_remark_nor_a_table_displaces_the_answer_on_a_topic(folder, task, answer):
    report = research(folder(HANDBOOK)).run(task).output
    assert answer in report
    assert "| ---" not in report


@pytest.mark.slow
def test_a_large_manual_is_presented_from_its_front_page(folder):
    pages = "".join(f"## Part w{n}\n\nThe w{n} is kept with the others.\n\n" for n in range(6100))
    report = research(folder({**FILES, "acme/A.md": pages})).run("What is Acme?").output
    assert f"** | {ACME}" in report


GUIDE = {
    "acme/a.md": "# Tapes\n\nAcme makes a copy of each tape. It works at night. Acme 的定时任务在夜间工作。",
    "acme/b.md": "# Upgrading Acme\n\nTo upgrade Acme, run the installer again.",
    "acme/c.md": "# Parts\n\nAcme has the parser of Zeta, which was released under the MIT license.",
}


@pytest.mark.parametrize(
    ("question", "word"),
    [
        ("Who makes Acme?", "makes"),
        ("how does acme work", "work"),
        ("Acme 是怎么工作的？", "工作"),
        ("How do I upgrade Acme?", None),
        ("Does Acme work at night?", None),
    ],
)
def test_quotations_that_share_only_a_general_word_with_the_question_get_a_note(folder, question, word):
    *_, above, quotes = research(folder(GUIDE)).run(question).output.split("\n\n")
    assert quotes.startswith("- ") and (f"“{word}”" in above if word else above.startswith(">"))


def test_the_licence_of_a_part_is_not_given_as_the_products(folder):
    assert "MIT" not in research(folder(GUIDE)).run("Is Acme free?").output


def test_any_text_can_stand_for_the_name_in_such_a_question(folder):
    search, rng = search_folder(folder(GUIDE)), random.Random(0)
    forms = ["What is {}?", "What is a {} in {}", "Is {} free?", "How do I use {}", "什么是{}", "{}怎么用", "{}是什么"]
    pieces = [*"_-.+#/\\(\"'*X的是s1 ", "Acme", "the", "OR", "工作", "\ud800"]
    for _ in range(400):
        question = rng.choice(forms).replace("{}", "".join(rng.choices(pieces, k=rng.randint(0, 3))))
        assert all(hit.location in GUIDE for hit in search.search(question))
