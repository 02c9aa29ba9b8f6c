import pytest

from troupeflow import Agent, Function, ModelError, UsageError, evaluate
from troupeflow.testing import FunctionModel

CASES = [{"task": "a", "expected": "A"}, {"task": "1", "expected": "1"}]


def test_a_function_scores_each_workflow_and_a_failed_run_scores_nothing():
    flows = [Function(str.upper), Function(str.lower), Function(lambda text: str(int(text)), name="picky")]
    results = evaluate(flows, CASES, score=lambda output, case: output == case["expected"])
    assert {name: it.scores for name, it in results.items()} == {"upper": [1, 1], "lower": [0, 1], "picky": [0, 1]}
    assert results["picky"].mean == 0.5 and "1 unfinished" in repr(results["picky"])
    assert evaluate({"mine": flows[0]}, ["ab", "c"], score=len)["mine"].scores == [2, 1]


@pytest.mark.parametrize(("reply", "output"), [("0.5", float), ("0.5", None), ('{"score": 0.5, "why": "so"}', None)])
def test_an_agent_scores(reply, output, tmp_path):
    (file := tmp_path / "cases.jsonl").write_text('\ufeff{"task": "a", "expected": "zz"}\r\n\r\n', "utf-8")
    judge = Agent("judge", model=(model := FunctionModel(lambda _: reply)), output=output)
    assert evaluate(Function(str.upper), file, score=judge)["upper"].scores == [0.5]
    assert '"zz"' in model.requests[0][-1].text and '"A"' in model.requests[0][-1].text


def test_what_says_nothing_of_the_workflow_is_raised():
    with pytest.raises(UsageError, match="no score"):
        evaluate(Function(str), CASES, score=lambda _: "good, 4 of 5")
    with pytest.raises(UsageError, match='case 1 has no "task"'):
        evaluate(Function(str), [{"question": "a"}], score=len)
    with pytest.raises(ModelError, match="wrong key"):
        evaluate(Agent("a", model=FunctionModel(lambda _: ModelError("wrong key", fatal=True))), CASES, score=len)
