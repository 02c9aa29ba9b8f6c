import json
import subprocess
import sys

import pytest

from tests.support import laws
from tests.support.random_workflows import VARIED
from troupeflow.engine import memo, reads

SEEDS = [*range(70), *range(VARIED, VARIED + 30)]
# A replan beside an edit, a retry whose input changes, a failure that is retried, and one that is new.
RARE_FORKS = [841, 906, 1137, 1338, 2596, 3682, 1200179]


@pytest.fixture(autouse=True)
def _quick_retries():
    with laws.quick_retries():
        yield


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled
async def test_a_plain_a_stepped_a_resumed_and_a_compiled_run_agree(seed):
    await laws.check_every_way_agrees(seed)


@pytest.mark.parametrize("seed", [*SEEDS, *RARE_FORKS])
@pytest.mark.sampled
async def test_a_fork_gives_what_a_fresh_run_gives_and_pays_only_for_what_differs(seed):
    await laws.check_a_fork_equals_a_fresh_run(seed)


async def test_the_property_fails_if_conditions_are_asked_again_on_a_replay(monkeypatch):
    monkeypatch.setattr(memo, "once", lambda step, about, choose, **_: choose())
    with pytest.raises(AssertionError):
        for seed in SEEDS:
            await laws.check_every_way_agrees(seed)


@pytest.mark.slow
async def test_the_property_fails_if_only_reads_of_values_are_noted(monkeypatch):
    note = reads.note
    monkeypatch.setattr(reads, "note", lambda step, read: read.startswith("#") or note(step, read))
    with pytest.raises(AssertionError):
        for seed in SEEDS:
            await laws.check_a_fork_equals_a_fresh_run(seed)


@pytest.mark.slow
def test_killed_processes_end_as_clean_ones(tmp_path):
    command = [sys.executable, "-m", "tests.support.laws", tmp_path, "0", "0", "100"]
    assert json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["kills"] == 100
