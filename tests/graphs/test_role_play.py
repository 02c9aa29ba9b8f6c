import json

import pytest
from langchain_core.messages import AIMessage

from tests.support.model_server import ModelServer, Say
from tests.support.steps import prompt_of, says, steps_with
from troupeflow import Agent, Budget, RolePlay, Sequential, UsageError
from troupeflow.nodes.role_play.terminators import says_done
from troupeflow.runs.stored_run import journal_of
from troupeflow.testing import FunctionModel, ScriptedModel, tool_call

DONE = "<TASK_DONE>"


def play_of(instructions, solutions, **options):
    user, assistant = ScriptedModel(instructions), ScriptedModel(solutions)
    options.setdefault("specify", False)
    return RolePlay("程序员", "trader", user_model=user, assistant_model=assistant, **options), user, assistant


def counting(label):
    return FunctionModel(lambda messages: f"{label}: number {len(messages)}")


def turns(messages):
    return [(message.type, message.text) for message in messages[1:]]


def test_each_side_sees_its_own_turns_as_the_assistants_and_done_costs_no_further_call():
    play, user, assistant = play_of(["Instruction: a", "Instruction: b", DONE], ["Solution: A", "Solution: B"])
    run = play.run("Build a bot")
    assert (run.output.done, run.output.turns, run.output.solution) == (True, 2, "Solution: B")
    assert turns(user.requests[-1])[1:] == [
        ("ai", "Instruction: a"),
        ("human", "Solution: A"),
        ("ai", "Instruction: b"),
        ("human", "Solution: B"),
    ]
    assert turns(assistant.requests[-1]) == [
        ("human", "Instruction: a"),
        ("ai", "Solution: A"),
        ("human", "Instruction: b"),
    ]
    assert run.usage.calls == 5
    assert list(run.workspace) == ["user", "assistant", "user#2", "assistant#2", "user#3"]


def test_the_specified_task_roles_and_constraints_are_in_both_scripts():
    specifier = ScriptedModel(["Build a bot that trades {pairs} daily"])
    play, user, assistant = play_of(["Instruction: a", DONE], ["Solution: A"], specify=specifier, constraints="No C++.")
    assert play.run("Build a bot").output.task.startswith("Build a bot that trades {pairs} daily")
    for script in user.requests[0][0].text, assistant.requests[0][0].text:
        assert all(part in script for part in ("trades {pairs} daily", "程序员", "trader", "No C++."))
    assert len(specifier.requests) == 1


def test_running_out_of_turns_is_not_done():
    play = RolePlay(
        "a", "b", user_model=counting("Instruction"), assistant_model=counting("Solution"), specify=False, max_turns=3
    )
    run = play.run("x")
    assert (run.output.done, run.output.reason, run.output.turns, run.usage.calls) == (False, "max_turns", 3, 6)
    assert "Stopped unfinished" in run.report()


@pytest.mark.parametrize("words", ["谢谢", "Thank you so much!", "Go on"])
def test_going_round_in_circles_stops_before_the_cap(words):
    result = RolePlay("a", "b", model=says(words), specify=False).run("x").output
    assert (result.reason, result.done) == ("repetition", False) and result.turns <= 2


def test_only_the_instructor_can_end_the_play():
    play, *_ = play_of(["Instruction: a", "Instruction: b", DONE], [f"Solution: A {DONE}", "Solution: B"])
    assert play.run("x").output.turns == 2


@pytest.mark.parametrize(
    ("text", "done"),
    [
        (DONE, True),
        ("很好。<TASK_DONE>", True),
        ("**<CAMEL_TASK_DONE>**", True),
        ("Instruction: <TASK_DONE>\nInput: None", True),
        ("Instruction: write the tests. When it works I will say <TASK_DONE>", False),
        ("指令：写测试。完成后我会回复 <TASK_DONE>", False),
        ("Instruction: add a README\n<TASK_DONE>", False),
        ("the task is not done", False),
        ("Great, this is exactly the output I wanted <TASK_DONE>", True),
        ("Instruction: None\nInput: None\n\nThe task is complete. <TASK_DONE>", True),
        ("说明文档已完成 <TASK_DONE>", True),
        ("Well done. TASK_DONE", True),
        ("Instruction: No further instructions.\n<TASK_DONE>", True),
        ("Instruction: Looks good, no further changes needed. <TASK_DONE>", True),
        ("指令：任务已完成，无需进一步操作。<TASK_DONE>", True),
        ("很好，刚才的方案满足全部要求 <TASK_DONE>", True),
        ("Instruction: Add a test. No further changes needed. <TASK_DONE>", False),
        ("Reply with <TASK_DONE>", False),
        ("任务未完成，暂不标记 <TASK_DONE>。请补充测试。", False),
        ("I cannot mark <TASK_DONE> yet. Fix the bug.", False),
        ("Final Instruction: give the whole result in one piece.\n<TASK_DONE>", False),
        ("最终指令：请给出完整代码。\n<TASK_DONE>", False),
        ("很好。指令：请补充单元测试。<TASK_DONE>", False),
        ("很好。指令：无。<TASK_DONE>", True),
        ("代码已处理空列表，不会再报错，<TASK_DONE>", True),
        ("暂不需要修改，没有未完成的事项 <TASK_DONE>", True),
        ("This cannot be improved further <TASK_DONE>", True),
        ("指令：任务已全部完成，无需进一步修改。<TASK_DONE>", True),
        ("Add a constant named MAX_TASK_DONE_COUNT.", False),
        ("Add an enum with the members TASK_PENDING and TASK_DONE.", False),
        ("I can mark this <TASK_DONE> once you add the tests.", False),
        ("`<TASK_DONE>` is premature: the tests still fail.", False),
        ("Fix the bug, then we can mark it <TASK_DONE>.", False),
        ("请补充测试，通过后我再给出 <TASK_DONE>。", False),
        ("<TASK_DONE> If you need more, ask.", True),
        ("**Instruction 3 (final):** Give the whole code.\n<TASK_DONE>", False),
        ("Here is my next instruction: add tests. <TASK_DONE>", False),
        ("### Instruction\nGive the whole code.\n\n<TASK_DONE>", False),
        ("### Instruction\nNone\n\n<TASK_DONE>", True),
        ("【指令】请给出完整代码。\n<TASK_DONE>", False),
        ("第二条指令：请补充测试。<TASK_DONE>", False),
        ("第二条指令已经完成。<TASK_DONE>", True),
        ("回顾：\n第一条指令：读取数据，已完成。\n<TASK_DONE>", True),
        ("- Instruction 1 (load data): done\n\n<TASK_DONE>", True),
        ("Well done on the final instruction: all tests pass.\n<TASK_DONE>", True),
        ("All good then, <TASK_DONE>", True),
        ("最后再次感谢你的帮助，<TASK_DONE>", True),
        ("<TASK_DONE> is my final answer.", True),
        ("<TASK_DONE> 之后如有需要，我会再联系你。", True),
    ],
)
def test_the_mark_counts_when_it_is_used_and_not_when_it_is_spoken_of(text, done):
    assert says_done(text) is done


def test_what_a_branch_records_does_not_grow_with_the_play():
    sides = [FunctionModel(lambda sent, label=label: f"{label}: {len(sent)}") for label in ("Instruction", "Solution")]
    run = RolePlay("a", "b", specify=False, user_model=sides[0], assistant_model=sides[1], max_turns=6).run("t")
    reads = [len(record["seen"]) for record in journal_of(run).ledger.records if record["type"] == "choice"]
    assert len(reads) == 12 and max(reads) == reads[0]


def test_a_flipped_role_is_corrected_once_and_then_stops_the_play():
    play, user, assistant = play_of(
        ["Instruction: a", "Instruction: b"], ["Instruction: you do it", "Solution: A", "指令：你来"]
    )
    result = play.run("x").output
    assert (result.reason, result.solution) == ("role_flip", "Solution: A")
    assert "your part is to solve" in assistant.requests[1][-1].text
    assert "you do it" not in prompt_of(user.requests[-1])


def test_a_critic_sends_a_solution_back_once():
    critic = ScriptedModel([{"passed": False, "lesson": "No tests."}, {"passed": True}])
    play, user, assistant = play_of(
        ["Instruction: a", "Instruction: b", DONE], ["Solution: poor", "Solution: A", "Solution: B"], critic=critic
    )
    result = play.run("x").output
    assert [line.content for line in result.transcript[1::2]] == ["Solution: A", "Solution: B"]
    assert "No tests." in assistant.requests[1][-1].text and "Instruction: b" in prompt_of(critic.requests[1])
    assert "poor" not in prompt_of(user.requests[-1])
    critic.assert_finished()


def test_a_users_terminator_gives_its_reason():
    play, *_ = play_of(
        ["Instruction: a"], ["Solution: rm -rf"], terminators=[lambda lines: "rm" in lines[-1].content and "unsafe"]
    )
    result = play.run("x").output
    assert (result.reason, result.why, result.done) == ("terminator", "unsafe", False)


def test_the_solver_uses_tools_and_the_instructor_sees_only_the_solution():
    def quote(symbol: str) -> str:
        """A price."""
        return "raw 42"

    play, user, _ = play_of(["Instruction: a", DONE], [tool_call("quote", symbol="X"), "Solution: 42"], tools=[quote])
    run = play.run("x")
    assert steps_with(run, "tool_returned") == ["assistant"] and "raw 42" not in prompt_of(user.requests[-1])
    assert isinstance(play["user"], Agent) and isinstance(play["assistant"], Agent)


def test_swapped_exchanges_the_roles_and_keeps_the_rest():
    play, user, _ = play_of(["Instruction: a"], ["Solution: A"], max_turns=1, name="pair")
    swapped = play.swapped()
    result = swapped.run("x").output
    assert [line.role for line in result.transcript] == ["程序员", "trader"]
    assert user.requests[0][0].text.startswith("Your role: 程序员") and swapped.name == "pair"


def test_each_side_is_sent_its_own_temperature():
    replies = iter(["Instruction: a", "Solution: A", DONE])
    with ModelServer(lambda request: Say(next(replies))) as server:
        RolePlay("a", "b", model=server.model(), specify=False, user_temperature=0.9, assistant_temperature=0).run("x")
    assert [request["temperature"] for request in server.requests] == [0.9, 0, 0.9]


def test_a_session_gives_one_turn_at_a_time():
    play, user, _ = play_of(["Instruction: a", DONE], ["Solution: A"], specify=says("Sharper"))
    session = play.session("x")
    assert session.init_chat() == "Sharper" and not user.requests
    assistant, instructor = session.step()
    assert (assistant.content, instructor.content, assistant.terminated) == ("Solution: A", "Instruction: a", False)
    assert assistant.info["usage"].calls == 1 and assistant.info["terminators"] == []
    assistant, instructor = session.step()
    assert (assistant.content, instructor.terminated, instructor.info["terminators"]) == ("", True, ["done"])
    with pytest.raises(UsageError, match="the play is over"):
        session.step()


def test_a_session_gives_the_turns_of_a_second_try():
    instructions, solutions = ["Instruction: a", DONE, "Instruction: b", DONE], ["Solution: A", "Solution: B"]
    session = play_of(instructions, solutions, check=lambda it: "B" in it.solution, retries=1)[0].session("x")
    assert [session.step()[0].content for _ in range(2)] == solutions


def test_a_session_out_of_budget_says_so():
    session = play_of(["Instruction: a"], ["Solution: A"])[0].session("x", budget=Budget(calls=1))
    with pytest.raises(UsageError, match="paused"):
        session.step()
    assert session.step(budget=Budget(calls=5))[0].content == "Solution: A"


def test_a_batch_exports_as_chat_lines(tmp_path):
    def instruct(messages):
        if "broken" in messages[0].text:
            return ValueError("no")
        return DONE if any(isinstance(each, AIMessage) for each in messages) else "指令：写"

    play = RolePlay("a", "b", user_model=FunctionModel(instruct), assistant_model=says("解答：\u2028好"), specify=False)
    assert play.export(play.batch(["one", "two"]), tmp_path / "plays.jsonl") == 2
    rows = [json.loads(line)["messages"] for line in (tmp_path / "plays.jsonl").read_bytes().splitlines()]
    assert [[message["role"] for message in row] for row in rows] == [["system", "user", "assistant"]] * 2
    assert "two" in rows[1][0]["content"] and rows[1][2]["content"] == "解答：\u2028好"


def test_an_export_has_the_script_that_the_solver_was_given(tmp_path):
    play = RolePlay("a", "b", model=says("Go on"), specify=False, max_turns=1)
    runs = [play.run("x").fork(instructions={"assistant": "Be brief."}).resume(), play.swapped().run("x")]
    play.export(runs, tmp_path / "plays.jsonl")
    scripts = [
        json.loads(line)["messages"][0]["content"] for line in (tmp_path / "plays.jsonl").read_bytes().splitlines()
    ]
    assert scripts == [run.messages("assistant")[0].text for run in runs]


def test_an_export_of_a_play_inside_a_workflow_takes_no_other_agents_prompt(tmp_path):
    play = RolePlay("a", "b", model=says("Go on"), specify=False, max_turns=1)
    run = Sequential([Agent("assistant", "Be another.", model=says("x")), play]).run("x")
    assert play.export([run], tmp_path / "plays.jsonl") == 1
    assert "Be another." not in (tmp_path / "plays.jsonl").read_text()


def test_a_fork_that_edits_a_turn_replays_only_what_follows():
    solver = FunctionModel(lambda messages: f"Solution: for {messages[-1].text}")
    run = RolePlay(
        "a", "b", user_model=counting("Instruction"), assistant_model=solver, specify=False, max_turns=2
    ).run("x")
    fork = run.fork({"user#2": "Instruction: mine"}).resume()
    assert (fork.output.solution, fork.usage.calls) == ("Solution: for Instruction: mine", 1)


def test_a_solver_that_is_sent_back_is_shown_its_tool_results():
    def book():
        """Books."""
        return "B-77"

    user = ScriptedModel(["Instruction: Book a room.", "<TASK_DONE>"])
    solver = ScriptedModel([tool_call("book"), "Solution: Booked.", "Solution: It is B-77."])
    critic = ScriptedModel([{"passed": False, "score": 0.2, "lesson": "Give its number.", "reason": "None."}])
    RolePlay("clerk", "guest", specify=False, user_model=user, assistant_model=solver, tools=[book], critic=critic).run(
        "Go"
    )
    assert "<tool_result>\nB-77" in solver.requests[-1][-1].text
