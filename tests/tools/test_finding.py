"""Names, near-duplicates, paths, embeddings and retrievers."""

import json
from pathlib import Path

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore

from troupeflow import Agent, Budget, research, search_folder, search_with
from troupeflow.state.errors import UsageError
from troupeflow.testing import FunctionModel, tool_call
from troupeflow.tools.errors import SearchUnavailable

EXAMPLES = Path(__file__).parents[2] / "examples" / "docs"
LONG = "Each snapshot is kept on {} disks, in rooms far apart, and is checked every night against its list of sums, {}."
ANIMALS = {"otters.md": "Otters eat urchins.", "bees.md": "Bees make honey.", "owls.md": "Owls hunt at night."}


class Meanings(Embeddings):
    """Knows a few words in two languages."""

    def __init__(self, order=1):
        self.order, self.embedded = order, []

    def embed_query(self, text):
        words = [("otter", "水獭"), ("bee", "蜜蜂"), ("owl", "猫头鹰"), ("sentence",)][:: self.order]
        return [float(any(word in text.lower() for word in alike)) for alike in words]

    def embed_documents(self, texts):
        self.embedded += texts
        return list(map(self.embed_query, texts))


def places(sources):
    return [source.location for source in sources]


def test_a_chinese_query_finds_the_page_that_it_names_though_other_pages_use_the_name(folder):
    texts = ["调用 Toast 提示"] * 12 + ["默认显示标记"] * 8 + ["拖动排序"] * 40
    files = {f"{at}.md": f"# 组件{at}\n\n{text}，第 {at} 种。" for at, text in enumerate(texts)}
    files["toast.md"] = "# Toast\n\n默认在 3 秒后自动关闭。"
    assert places(search_folder(folder(files)).search("Toast 默认显示多久"))[0] == "toast.md"


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("tapes", "guide.md"),
        ("When were tapes added?", "CHANGELOG.md"),
        ("tapes in 2.1", "CHANGELOG.md"),
        ("Were tapes dropped?", "CHANGELOG.md"),
        ("bug fix for tapes", "CHANGELOG.md"),
    ],
)
def test_a_change_log_comes_after_the_guide_unless_a_change_is_asked_for(folder, query, first):
    files = {"CHANGELOG.md": "# Changes\n\nAcme writes tapes.", "guide.md": "# Guide\n\nAcme reads all its tapes."}
    assert places(search_folder(folder({**ANIMALS, **files})).search(query))[0] == first


@pytest.mark.parametrize("title", ["Change log level", "Change logging", "Exchange logs"])
def test_a_page_on_logging_is_no_change_log(folder, title):
    files = {"a.md": f"# {title}\n\nAcme writes tapes.", "guide.md": "# The long guide\n\nAcme reads all its tapes."}
    assert places(search_folder(folder({**ANIMALS, **files})).search("tapes"))[0] == "a.md"


def call(tool, **arguments):
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": arguments})


@pytest.mark.parametrize(("query", "title"), [("Larkspur pricing", "Larkspur › Pricing"), ("潮信价格", "潮信 › 价格")])
def test_the_named_products_passage_is_first(query, title):
    assert search_folder(EXAMPLES).search(query)[0].title == title


def test_a_named_manual_comes_before_a_rival_that_says_more(folder):
    files = {f"acme/{n}.md": f"Part {n} is long, and has a word on locks." for n in range(5)}
    files |= {f"zeta/locks/{n}.md": f"# Locks\n\nLocks {n}: locks, locks." for n in range(5)}
    tool = search_folder(folder(files))
    assert {place[:4] for place in places(tool.search("Acme locks"))} == {"acme"}
    assert {place[:4] for place in places(tool.search("locks"))} == {"zeta"}


def test_a_name_in_latin_letters_is_not_drowned_by_the_chinese_around_it(folder):
    files = {f"{n}.md": f"第{n}章讲的是别的事情。" for n in range(20)}
    files |= {f"{it}.md": f"{it}的配置文件默认放在主目录。" for it in ("邮箱", "日历", "相册", "地图")}
    files["b.md"] = "rsync 先读取 /etc 下的设置，然后才开始复制。"
    assert places(search_folder(folder(files)).search("rsync 的配置文件在哪里？"))[0] == "b.md"


def test_a_name_does_not_hide_what_another_document_says_of_it():
    assert "en/pilot-notes.md" in places(search_folder(EXAMPLES).search("Larkspur emails"))[:2]


def test_near_duplicates_take_one_place_unless_their_figures_differ(folder):
    files = {f"{word}.md": f"# {word}\n\n{LONG.format(2, word)}" for word in ("always", "daily", "twice")}
    tool = search_folder(folder(files | {"other.md": LONG.format(3, "always")}))
    assert sorted(source.text[25] for source in tool.search("snapshot disks")) == ["2", "3"]


@pytest.mark.parametrize(
    ("end", "places"),
    [
        ("They are due by 2026-03-1{}.", 2),
        ("It needs Python version 3.{}.", 2),
        ("The server is 10.0.0.{}.", 2),
        ("Last updated: 2026-03-1{}", 1),
        ("(Version 3.{})", 1),
    ],
)
def test_a_date_or_a_version_is_a_figure_unless_it_only_says_which_copy_this_is(folder, end, places):
    files = {f"{n}.md": f"{LONG.format(2, 'daily')} {end.format(n)}" for n in (1, 2)}
    assert len(search_folder(folder(files)).search("snapshot disks")) == places


def test_the_same_words_under_other_headings_have_ids_of_their_own(folder):
    text = "".join(f"# Plan {n}\n\nSingle sign-on is included at no extra cost.\n\n" for n in range(9))
    found = search_folder(folder({"a.md": text})).naming("included")
    assert len({source.id for source in found}) == 9 and len({source.text.strip() for source in found}) == 1


def test_a_model_can_keep_to_a_path_and_is_told_what_there_is(folder):
    tool = search_folder(folder({"a/x.md": "The kelp is red.", "ab/y.md": "The kelp is big.", "海.md": "海带很长。"}))
    assert places(call(tool, query="kelp", path="./a/").artifact) == ["a/x.md"]
    assert places(call(tool, query="kelp", path="ab\\y.md").artifact) == ["ab/y.md"]
    holds = "The folder holds 3 documents: a/ (1, English), ab/ (1, English), 海.md (Chinese)."
    assert tool.description.endswith(holds)
    assert call(tool, query="kelp", path="../docs").content.endswith(f"no subfolder or file '../docs'. {holds}")
    assert call(tool, query="otter", path="a").content.startswith("No passage under 'a'")


def test_a_model_can_read_around_a_passage(folder):
    tool = search_folder(folder({"a.md": "".join(f"# H{n}\n\nPart{n}.\n\n" for n in range(6)), "b.md": "Other."}))
    [found] = tool.search("part4")
    around = call(tool, query="", around=f"[{found.id}]").artifact
    assert [source.text for source in around] == ["Part2.", "Part3.", "Part4.", "Part5."]


def searching_twice(seen, **options):
    def reply(messages):
        seen[:] = [message.text for message in messages if message.type == "tool"]
        return AIMessage("Done.") if len(seen) == 2 else tool_call("search_folder", query=["honey", "make"][len(seen)])

    return FunctionModel(reply, **options)


def test_a_passage_is_sent_once(folder):
    tool, seen = search_folder(folder(ANIMALS)), []
    Agent("reader", tools=[tool], model=searching_twice(seen)).run("Bees?")
    [passage] = tool.search("honey")
    assert seen == [str(passage), f"[{passage.id}] is shown above."]


def test_a_passage_is_sent_once_across_a_resume(folder, tmp_path_factory):
    tool, seen, store = search_folder(folder(ANIMALS)), [], tmp_path_factory.mktemp("store") / "runs.db"
    first, second = (Agent("reader", tools=[tool], model=searching_twice(seen)) for _ in range(2))
    run = first.run("Bees?", checkpointer=store, budget=Budget(calls=1))
    assert not seen
    second.load(run.id, checkpointer=store).resume(budget=Budget(calls=9))
    [passage] = tool.search("honey")
    assert seen == [str(passage), f"[{passage.id}] is shown above."]


def test_a_passage_is_sent_again_if_the_window_cut_its_first_copy(folder):
    files = {"bees.md": "Bees make honey, as is well known. " * 8}
    files |= {f"{n}.md": f"Honey, honey {n}. " * 60 for n in range(4)}
    tool, seen = search_folder(folder(files)), []
    with pytest.warns(match="clipped"):
        Agent("reader", tools=[tool], model=searching_twice(seen, profile={"max_input_tokens": 700})).run("Bees?")
    assert files["bees.md"].strip() not in seen[0]
    assert files["bees.md"].strip() in seen[1]


def test_embeddings_find_another_language_and_words_still_count(folder):
    tool = search_folder(folder(ANIMALS), embeddings=Meanings(), limit=1)
    assert places(tool.search("蜜蜂做什么？") + tool.search("urchins")) == ["bees.md", "otters.md"]
    assert places(tool.search("蜜蜂", path="owls.md")) == ["owls.md"]
    assert "最接近的是：\n\n- Bees make honey." in research(tool).run("蜜蜂做什么？").output


def test_vectors_are_kept_for_each_model_and_made_only_for_new_text(folder):
    root, again, other = folder(ANIMALS), Meanings(), Meanings(order=-1)
    search_folder(root, embeddings=Meanings()).search("蜜蜂")
    tool = search_folder(root, embeddings=again, limit=1)
    tool.search("蜜蜂")
    folder({"bees.md": "Wasps make paper.", "new.md": "Bees dance."})
    assert places(tool.search("蜜蜂")) == ["new.md"]
    assert again.embedded == ["Wasps make paper.", "Bees dance."]
    assert places(search_folder(root, embeddings=other, limit=1).search("水獭")) == ["otters.md"]


def test_embeddings_that_cannot_work_say_so(folder):
    with pytest.raises(UsageError, match="'nobody:x' cannot be used"):
        search_folder(folder(ANIMALS), embeddings="nobody:x")
    broken = Meanings()
    broken.embed_documents = lambda texts: 1 / 0
    with pytest.raises(SearchUnavailable, match="division by zero"):
        search_folder(folder(ANIMALS), embeddings=broken).search("bees")


@pytest.mark.parametrize("spoil", [lambda it: it[1:], lambda it: [[], *it[1:]], lambda it: [[None] * 4, *it[1:]]])
def test_a_faulty_vector_is_an_error_and_is_not_kept(folder, spoil):
    root, faulty = folder(ANIMALS), Meanings()
    faulty.embed_documents = lambda texts: spoil(Meanings().embed_documents(texts))
    with pytest.raises(SearchUnavailable, match="one whole vector"):
        search_folder(root, embeddings=faulty).search("蜜蜂")
    assert "bee" in search_folder(root, embeddings=Meanings()).search("蜜蜂")[0].text.lower()


def test_a_password_in_a_documents_address_is_hidden():
    found = [Document("Bees make honey.", metadata={"source": "https://ann:s3cret@wiki.test/bees"})]
    assert places(search_with(RunnableLambda(lambda _: found)).search("bees")) == ["https://ann:***@wiki.test/bees"]


def test_research_cites_a_retrievers_documents():
    store = InMemoryVectorStore(Meanings())
    about = {"source": "bees.pdf", "page": 0, "total_pages": 2}
    store.add_documents([Document("Bees make honey.", metadata=about), Document("Owls hunt.")])
    report = research(search_with(store.as_retriever(search_kwargs={"k": 1}))).run("What do bees make?").report()
    assert "Bees make honey. [1]" in report
    assert "bees.pdf, page 1" in report


def test_what_is_no_retriever_is_refused():
    with pytest.raises(UsageError, match="as_retriever"):
        search_with(InMemoryVectorStore(Meanings()))
    with pytest.raises(UsageError, match="not a list of Documents"):
        search_with(RunnableLambda(str.upper)).search("bees")


@pytest.mark.slow
def test_both_files_of_a_hotpotqa_question_are_in_the_top_five(shared_data):
    tool = search_folder(shared_data / "hotpotqa" / "docs")
    lines = (shared_data / "hotpotqa" / "questions.jsonl").read_text("utf-8").splitlines()
    found = [set(each["files"]) <= set(places(tool.search(each["question"]))) for each in map(json.loads, lines)]
    assert sum(found) / len(found) >= 0.7
