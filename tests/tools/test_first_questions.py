"""A newcomer's question finds the section that answers it, and not the passages that share a word with it."""

import pytest

from troupeflow import research, search_folder

ACME, ZETA = "Acme is a backup tool for small teams.", "Zeta is a library that copies disks."
START, LICENCE = "Make a vault first, and add a folder to it.", "Acme is licensed under the MIT License."
WEAKNESS, NOTE = "Files over 4 GB are skipped.", "These sentences may not answer the question"
NOISE = "Get a free slot and use it once started. The limit is open to the source."
FILES = {
    "acme/README.md": f"# Acme\n\n{ACME}\n\n## Quick start\n\n{START}\n\n## Legal\n\n{LICENCE}",
    "acme/faq.md": f"# Questions\n\n## Known issues\n\n{WEAKNESS}",
    "acme/hooks.md": "# Hooks\n\nTo use hooks, put a script in the hooks folder.",
    "acme/tutorial.md": "# Tutorial\n\n## Last step\n\nHooks can wait until later.",
    "zeta/plans.md": "# Pricing\n\nThe Team plan costs $4 a month.",
    "zeta/README.md": f"# Zeta\n\n{ZETA}",
    **{
        f"{name}/{n}.md": f"# {name} slots {n}\n\n{NOISE} {' '.join(f'{name}{n}x{at}' for at in range(9))}"
        for name in ("acme", "zeta")
        for n in range(6)
    },
}


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("How do I get started with Acme?", START),
        ("How do I use Acme?", START),
        ("Acme 怎么用", START),
        ("Is Acme free?", LICENCE),
        ("Is Zeta free?", "$4"),
        ("is acme open source", LICENCE),
        ("What are the limitations of Acme?", WEAKNESS),
    ],
)
def test_its_section_is_the_first_hit_and_all_that_is_quoted(folder, question, answer):
    root = folder(FILES)
    assert answer in search_folder(root).search(question)[0].text
    report = research(root).run(question).output
    assert answer in report
    assert "slot" not in report


@pytest.mark.parametrize(
    "question", ["Is Zeta open source?", "What are Zeta's limitations?", "How to get started with Zeta"]
)
def test_passages_that_only_share_a_word_get_a_note(folder, question):
    report = research(folder(FILES)).run(question).output
    assert NOTE in report or "Nothing found" in report


def test_how_to_use_one_feature_is_an_ordinary_question(folder):
    report = research(folder(FILES)).run("How do I use hooks?").output
    assert "put a script" in report
    assert NOTE not in report


@pytest.mark.parametrize("task", ["Summarize these documents", "Summarise the docs.", "总结这些文档"])
def test_a_summary_presents_each_manual(folder, task):
    root = folder(FILES)
    assert f"** | {ACME}" in research(root / "acme").run(task).output
    both = research(root).run(task).output
    assert ACME in both
    assert ZETA in both
