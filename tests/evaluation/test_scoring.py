from types import SimpleNamespace

import pytest

from troupeflow import Agent, Competitive, Function, ModelError, TroupeflowError, UsageError, evaluate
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


def test_reuse_keeps_each_variant_and_each_repeat_apart(tmp_path):
    samples, how = iter(range(100)), {"score": int, "checkpointer": tmp_path / "runs.db", "reuse": True}
    model = FunctionModel(lambda _: str(next(samples)))
    flows = {"v1": Agent("writer", "One.", model=model), "v2": Agent("writer", "Two.", model=model)}
    first, again = ({name: it.scores for name, it in evaluate(flows, ["x", "x"], **how).items()} for _ in range(2))
    assert first == again and sorted(first["v1"] + first["v2"]) == [0, 1, 2, 3] and len(model.requests) == 4


def test_a_scorer_takes_a_cases_keys_by_name_and_is_not_let_compare_with_the_whole_case():
    flow = Function(str.lower)
    assert evaluate(flow, CASES, score=lambda output, expected: output == expected)["lower"].scores == [0, 1]
    assert evaluate(flow, CASES, score=lambda out, case, task, most=5: most * (out == task))["lower"].scores == [5, 5]
    with pytest.raises(UsageError, match=r"whole case.*task, expected"):
        evaluate(flow, CASES, score=lambda output, gold: output == gold)
    with pytest.raises(UsageError, match='case 3 has no "expected"'):
        evaluate(flow, [*CASES, "b"], score=lambda output, expected: 1)


def test_a_functions_outage_is_no_score_of_0():
    def fetch(_):
        raise ConnectionError("down")

    with pytest.raises(TroupeflowError, match="down"):
        evaluate(Function(fetch), CASES, score=len)
    with pytest.warns(UserWarning, match="2 of the 2 runs .* after an outage .*down"):
        evaluate(Competitive([fetch, Function(str.upper)], merge=str), CASES, score=len)


def test_a_tables_column_names_are_not_taken_for_tasks():
    with pytest.raises(UsageError, match="records"):
        evaluate(Function(str), SimpleNamespace(columns=["task", "expected"]), score=len)


def test_what_says_nothing_of_the_workflow_is_raised():
    with pytest.raises(UsageError, match="no score"):
        evaluate(Function(str), CASES, score=lambda _: "good, 4 of 5")
    with pytest.raises(UsageError, match='case 1 has no "task"'):
        evaluate(Function(str), [{"question": "a"}], score=len)
    with pytest.raises(ModelError, match="wrong key"):
        evaluate(Agent("a", model=FunctionModel(lambda _: ModelError("wrong key", fatal=True))), CASES, score=len)


def test_a_judge_is_also_given_a_cases_own_output():
    judge = Agent("judge", model=(model := FunctionModel(lambda _: "1")))
    evaluate(Function(str.upper), [{"task": "a", "output": "the reference"}], score=judge)
    assert '"the reference"' in model.requests[0][-1].text and '"output": "A"' in model.requests[0][-1].text


def test_a_scorer_that_takes_the_output_second_is_refused():
    with pytest.raises(UsageError, match="first parameter"):
        evaluate(Function(str.upper), CASES, score=lambda expected, output: expected in output)
    cases = [{"task": "a", "output": "A"}]
    assert evaluate(Function(str.upper), cases, score=lambda got, output: got == output)["upper"].scores == [1]


def test_the_keys_of_one_case_are_not_taken_for_the_cases():
    with pytest.raises(UsageError, match="one dict"):
        evaluate(Function(str.upper), {"task": "oak", "expected": "OAK"}, score=len)


def test_another_dicts_keys_are_the_tasks_with_a_warning_that_its_values_are_not_used():
    right = {"oak": "OAK"}
    with pytest.warns(UserWarning, match="values are not used"):
        assert evaluate(Function(str.upper), right, score=lambda got, case: got == right[case["task"]])["upper"].mean


@pytest.mark.parametrize(
    ("flow", "why"), [(Function(float.hex), "TypeError"), (Function(str.upper, approve="after"), "paused")]
)
def test_a_score_of_nothing_because_no_run_finished_is_warned_of(flow, why):
    with pytest.warns(UserWarning, match=f"No run of '{flow.name}' finished.*{why}"):
        assert evaluate(flow, CASES, score=len)[flow.name].mean == 0
