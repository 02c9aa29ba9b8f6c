"""Search quality, and the cost of a second start: python -m benchmarks.search [--embeddings]

--embeddings measures only the search by meaning. It needs `pip install sentence-transformers`, which brings PyTorch.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from langchain_core.embeddings import Embeddings

from benchmarks.measuring import shared_data
from troupeflow import research, search_folder

FILES = 10_000
FIRST_SEARCH = """
import sys, time
from troupeflow import search_folder
started = time.perf_counter()
assert search_folder(sys.argv[1]).search("Who discovered oxygen?")
print(time.perf_counter() - started)
"""
EMBEDDINGS = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MANUALS = {
    "backup": ("restic Kopia", "encryption compression mount install cache S3 exclude retention password upgrade"),
    "schedulers": ("XXL-JOB ElasticJob", "分片 失效转移 部署 注册中心 告警 线程池 路由策略 任务依赖 日志 脚本"),
}


class LocalEmbeddings(Embeddings):
    def __init__(self) -> None:
        from sentence_transformers import SentenceTransformer

        self.encoder = SentenceTransformer(EMBEDDINGS)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self.encoder.encode(texts).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def read_questions(file: Path) -> list[dict]:
    return [json.loads(line) for line in file.read_text("utf-8").splitlines()]


def show(what: str, outcomes: Iterable[bool], target: str = "") -> None:
    outcomes = list(outcomes)
    print(f"{what}: {sum(outcomes) / len(outcomes):.1%} of {len(outcomes)}{target and f' ({target})'}", flush=True)


def top_five(tool, asked: list[dict], answered: list[dict]) -> Iterable[bool]:
    """The questions are in the same order in each language, so one may be asked in another."""
    for question, answer in zip(asked, answered, strict=True):
        hits = tool.search(question["question"])
        yield any(hit.location == answer["file"] and answer["answer"] in hit.text for hit in hits)


def quality(xquad: Path, language: str) -> None:
    questions = read_questions(xquad / f"questions.{language}.jsonl")
    random.Random(0).shuffle(questions)
    tool = search_folder(xquad / language)
    show(f"{language}: answer in the top five", top_five(tool, questions, questions), "target 97%")
    flow, both = research(tool), []
    for pair in zip(questions[::2], questions[1::2], strict=False):
        run = flow.run(" ".join(each["question"] for each in pair))
        # Only quotations count: a heading repeats the question, and an id may hold a number by chance.
        quotes = "\n".join(line for line in run.output.splitlines() if line.startswith("- "))
        both.append(all(each["answer"] in re.sub(r"\[S\w+\]|\\", "", quotes) for each in pair))
    show(f"{language}: reports with both answers", both, "target 90%")


def two_files(hotpot: Path, embeddings: Embeddings | None = None) -> None:
    tool, questions = search_folder(hotpot / "docs", embeddings=embeddings), read_questions(hotpot / "questions.jsonl")
    found = ({hit.location for hit in tool.search(each["question"])} >= set(each["files"]) for each in questions)
    show("HotpotQA: both files in the top five", found, "target 70%")


def named_manuals(manuals: Path) -> None:
    for folder, (names, topics) in MANUALS.items():
        tool = search_folder(manuals / folder)
        hits = ((name, hit) for name in names.split() for it in topics.split() for hit in tool.search(f"{name} {it}"))
        own = (hit.location.startswith(name.lower()) for name, hit in hits)
        show(f"{folder}: hits from the named manual", own, "target 90%")


def other_subjects(manuals: Path, xquad: Path) -> None:
    for folder, language in ("backup", "en"), ("schedulers", "zh"):
        flow = research(manuals / folder)
        asked = random.Random(0).sample(read_questions(xquad / f"questions.{language}.jsonl"), 100)
        show(
            f"{folder}: nothing found on other subjects",
            ("\n- " not in flow.run(it["question"]).output for it in asked),
        )


def by_meaning(xquad: Path) -> None:
    english, chinese = (read_questions(xquad / f"questions.{language}.jsonl") for language in ("en", "zh"))
    embeddings = LocalEmbeddings()
    tool = search_folder(xquad / "en", embeddings=embeddings)
    show("Chinese questions, English passages, words alone", top_five(search_folder(xquad / "en"), chinese, english))
    show("Chinese questions, English passages", top_five(tool, chinese, english), "target 90%")
    show("English questions, English passages", top_five(tool, english, english), "target 97%")
    tool = search_folder(xquad / "zh", embeddings=embeddings)
    show("Chinese questions, Chinese passages", top_five(tool, chinese, chinese), "target 97%")
    two_files(shared_data("hotpotqa"), embeddings)


def second_start(xquad: Path, folder: Path) -> None:
    paragraphs = [text for file in sorted(xquad.glob("*/*.md")) for text in file.read_text("utf-8").split("\n\n")[1:]]
    chance = random.Random(0)
    for number in range(FILES):
        file = folder / str(number % 100) / f"{number}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n\n".join([f"# Note {number}", *chance.sample(paragraphs, 2)]), "utf-8")
    first, second = (float(subprocess.check_output([sys.executable, "-c", FIRST_SEARCH, folder])) for _ in range(2))
    print(f"{FILES} files: first start {first:.1f} s, second {second:.2f} s, ratio {second / first:.3f} (target 0.1)")


def main() -> None:
    xquad = shared_data("xquad")
    os.environ.pop("TROUPEFLOW_MODEL", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TROUPEFLOW_CACHE"] = f"{scratch}/cache"
        if "--embeddings" in sys.argv:
            by_meaning(xquad)
            return
        two_files(shared_data("hotpotqa"))
        named_manuals(shared_data("manuals"))
        for language in ("en", "zh"):
            quality(xquad, language)
        other_subjects(shared_data("manuals"), xquad)
        second_start(xquad, Path(scratch, "docs"))


if __name__ == "__main__":
    main()
