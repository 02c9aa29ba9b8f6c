import asyncio
import json
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from troupeflow.state.errors import UsageError
from troupeflow.tools.documents import readers
from troupeflow.tools.search.folder import search_folder

FILES = {
    "otters.md": "# Otters\n\n## Food\n\nThey eat **sea urchins** and [crabs](crabs.md).",
    "notes/水獭.txt": "水獭以海胆为食。它们住在河边。",
}


def call(tool, query):
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": {"query": query}})


def places(tool, query):
    return [source.location for source in tool.search(query)]


@pytest.fixture
def read(monkeypatch):
    """The texts of the .txt files that get read."""
    seen, reader = [], readers.READERS[".txt"]
    monkeypatch.setitem(readers.READERS, ".txt", lambda data: seen.append(data.decode()) or reader(data))
    return seen


def test_the_model_sees_ids_and_the_run_gets_sources(folder):
    message = call(search_folder(folder(FILES)), "What does an otter eat?")
    [source] = message.artifact
    assert (source.location, source.title) == ("otters.md", "Otters › Food")
    assert source.text == "They eat sea urchins and crabs."
    assert message.content == str(source)


def test_an_empty_search_advises(folder):
    message = call(search_folder(folder(FILES)), "What is the zeppelin for?")
    assert message.artifact == []
    assert "synonyms" in message.content


@pytest.mark.parametrize(("query", "hits"), [("水獭吃什么？", 1), ("海胆", 1), ("獭", 1), ("海水的温度", 0)])
def test_chinese_matches_by_words_and_not_by_stray_characters(folder, query, hits):
    assert places(search_folder(folder(FILES)), query) == ["notes/水獭.txt"] * hits


@pytest.mark.parametrize("query", ["CAFÉS", "cafe", "ｃａｆｅ", "1200", "IT", "who is IT for"])
def test_case_accents_width_and_separators_do_not_matter(folder, query):
    assert places(search_folder(folder({"a.txt": "The IT café seats 1,200."})), query) == ["a.txt"]


def test_any_query_is_text_and_not_syntax(folder):
    tool, chance = search_folder(folder(FILES)), random.Random(0)
    pieces = [*"\"'*^:(){}-+,\\\0\ud800 ", "AND", "NOT", "NEAR(", "body:", "😀", "ß", "_"]
    for _ in range(100):
        noise = "".join(chance.choices(pieces, k=6))
        tool.search(noise)
        assert "otters.md" in places(tool, f"{noise} urchins")


def test_about_keeps_to_one_thing(folder):
    tool = search_folder(folder({"acme.md": "The price is 5.", "zeta.md": "The price, the price is 9."}))
    assert [source.text for source in tool.search("price", about="Acme")] == ["The price is 5."]


def test_copies_do_not_crowd_out_other_hits(folder):
    files = {f"backup{n}/a.md": "# A\n\nkelp kelp" for n in range(6)} | {"b.md": "Some kelp grows here too."}
    assert places(search_folder(folder(files), limit=2), "kelp") == ["backup0/a.md", "b.md"]


@pytest.mark.parametrize(("name", "cause"), [("absent", "no folder"), ("otters.md", "is a file")])
def test_a_wrong_path_is_refused_at_once(folder, name, cause):
    with pytest.raises(UsageError, match=cause):
        search_folder(folder(FILES) / name)


def test_bad_arguments_are_refused(folder):
    with pytest.raises(UsageError, match="empty"):
        search_folder("")
    with pytest.raises(UsageError, match="limit"):
        search_folder(folder(FILES), limit=0)
    with pytest.raises(UsageError, match="over 2000"):
        search_folder(folder(FILES)).search("word " * 500)


def test_links_out_of_the_folder_are_not_followed(folder, tmp_path, caplog):
    root = folder({"a.txt": "kelp inside", ".hidden/b.txt": "kelp hidden"})
    (tmp_path / "secret.txt").write_text("kelp outside")
    (root / "file.txt").symlink_to(tmp_path / "secret.txt")
    (root / "up").symlink_to(tmp_path)
    (root / "loop").symlink_to(root)
    os.mkfifo(root / "pipe.txt")
    assert places(search_folder(root), "kelp") == ["a.txt"]
    assert "'file.txt' is not searched: it is a link out" in caplog.text


def test_only_changed_files_are_read_again(folder, read):
    root = folder({"a.txt": "kelp one", "b.txt": "kelp two", "c.txt": "kelp three"})
    search_folder(root).search("kelp")
    assert sorted(path.name for path in root.iterdir()) == ["a.txt", "b.txt", "c.txt"]
    read.clear()
    folder({"a.txt": "coral one", "d.txt": "kelp four"})
    (root / "b.txt").unlink()
    assert places(search_folder(root), "kelp") == ["c.txt", "d.txt"]
    assert sorted(read) == ["coral one", "kelp four"]


def test_a_kept_index_agrees_with_a_new_one(folder, tmp_path, monkeypatch):
    chance, root = random.Random(1), folder({})
    kept = search_folder(root)
    for turn in range(15):
        name = f"{chance.randrange(6)}.md"
        folder({name: " ".join(chance.choices(["kelp", "coral", "海胆"], k=turn + 1))})
        (root / f"{chance.randrange(12)}.md").unlink(missing_ok=True)
        monkeypatch.setenv("TROUPEFLOW_CACHE", str(tmp_path / f"cache{turn}"))
        assert kept.search("kelp 海胆") == search_folder(root).search("kelp 海胆")


def test_a_damaged_index_is_rebuilt(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUPEFLOW_CACHE", str(tmp_path / "cache"))
    tool = search_folder(folder(FILES))
    tool.search("crabs")
    [index] = (tmp_path / "cache").rglob("*.sqlite")
    index.write_bytes(b"not a database" * 100)
    assert places(tool, "crabs") == ["otters.md"]


def test_an_unusable_cache_names_the_setting(folder, monkeypatch):
    monkeypatch.setenv("TROUPEFLOW_CACHE", str(folder(FILES) / "otters.md"))
    with pytest.raises(UsageError, match="TROUPEFLOW_CACHE"):
        search_folder(folder(FILES)).search("crabs")


def test_threads_share_one_index(folder):
    root = folder({f"{n}.txt": f"kelp number{n}" for n in range(200)})
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: len(search_folder(root, limit=999).search("kelp")), range(6))) == {200}


@pytest.mark.slow
def test_processes_share_one_index(folder):
    root = folder({f"{n}.txt": f"kelp number{n} " * 200 for n in range(900)})
    code = (
        "import sys; from troupeflow.tools.search.folder import search_folder;"
        "print(len({hit.location for hit in search_folder(sys.argv[1], limit=9999).search('kelp')}))"
    )
    others = [subprocess.Popen([sys.executable, "-c", code, root], stdout=subprocess.PIPE) for _ in range(3)]
    assert [int(other.communicate()[0]) for other in others] == [900] * 3


async def test_searches_that_wait_leave_the_loop_and_its_threads_free(folder, monkeypatch):
    go_on, reader = threading.Event(), readers.READERS[".txt"]
    monkeypatch.setitem(readers.READERS, ".txt", lambda data: reader(data) if go_on.wait(20) else [])
    tool = search_folder(folder({"a.txt": "kelp"}))
    searches = [asyncio.create_task(tool.ainvoke("kelp")) for _ in range(40)]
    await asyncio.sleep(0.2)
    await asyncio.to_thread(go_on.set)
    assert all("a.txt" in text for text in await asyncio.gather(*searches))


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "zh"])
def test_xquad_answers_are_in_the_top_five(shared_data, language):
    tool = search_folder(shared_data / "xquad" / language)
    lines = (shared_data / "xquad" / f"questions.{language}.jsonl").read_text("utf-8").splitlines()
    found = [
        any(hit.location == asked["file"] and asked["answer"] in hit.text for hit in tool.search(asked["question"]))
        for asked in map(json.loads, lines)
    ]
    assert sum(found) / len(found) >= 0.97


def test_a_name_is_not_found_in_another_word_with_its_stem(tmp_path):
    (tmp_path / "larkspur.md").write_text("The Team plan has a price of 5.")
    (tmp_path / "other.md").write_text("Teams has a price of 7.")
    found = search_folder(tmp_path).search("price", about="Teams")
    assert [source.location for source in found] == ["other.md"]
