"""Runs and threads that a release stored open whole, and go on with no recorded call repeated."""

import contextlib
import functools
import json
import lzma
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.support import released_samples as samples
from tests.support.released_samples import PATTERNS, STORED_THREADS, Parts

FORMATS = sorted(Path(__file__).with_name("samples").iterdir())


def unpacked(folder, name):
    return lzma.decompress((folder / f"{name}.xz").read_bytes()).decode()


@functools.cache
def seen_in(folder):
    return json.loads(unpacked(folder, "seen.json"))


RUNS = [pytest.param(it, marks=[pytest.mark.slow] * ("-step" in it)) for it in seen_in(FORMATS[0])["runs"]]


@pytest.fixture(scope="module", params=FORMATS, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def known(release):
    return seen_in(release)


@pytest.fixture(scope="module")
def originals(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for name in "runs", "threads-file", "threads-saver":
        with contextlib.closing(sqlite3.connect(folder / name)) as database:
            database.executescript(unpacked(release, f"{name}.sql"))
    return folder


@pytest.fixture
def store(originals, tmp_path):
    return lambda name: shutil.copy(originals / name, tmp_path / f"{name}.db")


def without_additions(now, then):
    """A later release may add fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [without_additions(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_repeats_nothing(calls, sample):
    assert not set(calls) & set(sample["paid"])
    assert sorted(calls) == sorted(sample["left"])


@pytest.mark.parametrize("run_id", RUNS)
@pytest.mark.sampled
def test_a_run_opens_whole_and_goes_on(store, known, run_id):
    sample = known["runs"][run_id]
    flow, path = PATTERNS[run_id.split("-")[0]](parts := Parts()), store("runs")
    run = flow.load(run_id, checkpointer=path)
    assert without_additions(samples.read_run(run), sample["seen"]) == sample["seen"]
    assert without_additions(samples.finish_run(run), sample["result"]) == sample["result"]
    assert_repeats_nothing(parts.calls, sample)
    again = flow.load(run_id, checkpointer=path)
    assert again.output == run.output and [event.seq for event in again.events] == list(range(1, len(run.events) + 1))


def test_a_runs_sources_keep_the_ids_that_it_cited(store):
    run = PATTERNS["agent"](Parts()).load("agent-done", checkpointer=store("runs"))
    assert run.output == f"50 元 [{run.sources[0].id[:7]}]"
    assert run.report().startswith("50 元 [1]\n")


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.sampled
def test_a_fork_of_a_finished_run_pays_for_nothing(store, name):
    run = PATTERNS[name](parts := Parts()).load(f"{name}-done", checkpointer=store("runs"))
    fork = run.fork()
    samples.finish_run(fork)
    assert (fork.output, parts.calls) == (run.output, [])


@pytest.mark.parametrize(("name", "kind"), STORED_THREADS)
@pytest.mark.sampled
def test_a_thread_opens_whole(store, known, name, kind):
    seen = known["threads"][f"{name}-{kind}"]["seen"]
    with samples.opened_thread(name, kind, Parts(), store(f"threads-{kind}")) as (graph, config):
        assert without_additions(samples.read_thread(graph, config), seen) == seen


@pytest.mark.parametrize(("name", "kind"), STORED_THREADS)
@pytest.mark.sampled
def test_a_thread_goes_on(store, known, name, kind):
    sample = known["threads"][f"{name}-{kind}"]
    with samples.opened_thread(name, kind, parts := Parts(), store(f"threads-{kind}")) as (graph, config):
        result = samples.finish_thread(graph, config, sample["asked"])
        assert without_additions(result, sample["result"]) == sample["result"]
        assert not graph.get_state(config).next
    assert_repeats_nothing(parts.calls, sample)


@pytest.mark.parametrize("kind", ["file", "saver"])
def test_a_thread_takes_another_turn_and_remembers_the_earlier_ones(store, known, kind):
    sample = known["threads"][f"second_turn-{kind}"]
    with samples.opened_thread("second_turn", kind, Parts(), store(f"threads-{kind}")) as (graph, config):
        second = samples.finish_thread(graph, config, sample["asked"])["output"]
        third = graph.invoke(samples.approval(graph.invoke(samples.said("three"), config)["__interrupt__"]), config)
    assert (third["output"], len(third["messages"])) == (f"send(two/{second}/three)", 6)


def test_the_run_behind_a_finished_thread_still_loads(store, known):
    values = known["threads"]["finished-file"]["seen"]["values"]
    run = samples.THREADS["finished"].build(Parts()).load(values["run_id"], checkpointer=store("threads-file"))
    assert (run.output, run.usage.calls, len(run.workspace["finder"].messages)) == (values["output"], 3, 7)
