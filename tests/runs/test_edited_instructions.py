import warnings

import pytest

from tests.support.steps import noted
from troupeflow import Agent, Sequential, UsageError
from troupeflow.testing import FunctionModel


def echoing():
    model = FunctionModel(lambda messages: messages[0].text)
    return Sequential([Agent("a", "First.", model=model), Agent("b", "Second.", model=model), noted("c", [])])


def test_a_fork_keeps_edited_instructions_when_it_is_loaded_resumed_and_forked_again(tmp_path):
    store = tmp_path / "runs.db"
    run = echoing().run("go", checkpointer=store)
    made = run.fork(instructions={"b": "Edited."})
    with warnings.catch_warnings(action="error"):
        fork = echoing().load(made.id, checkpointer=store).resume()
    assert (fork.output, fork.stale, run.instructions("b")) == ("c(Edited.)", [], "Second.")
    assert fork.reruns == {"b": "its instructions changed", "c": "its input changed"}
    assert fork.fork().resume().reruns == {}
    again = fork.fork(instructions={"a": "Also."}).resume()
    assert (again.workspace["a"].value, again.output) == ("Also.", "c(Edited.)")
    assert echoing().run("go", checkpointer=store, reuse=True).output == "c(Second.)"


@pytest.mark.parametrize("edits", [{"c": "A function."}, {"nowhere": "x"}, {"a": 1}, "a"])
def test_only_an_agents_instructions_can_be_edited(edits):
    with pytest.raises(UsageError):
        echoing().run("go").fork(instructions=edits)
