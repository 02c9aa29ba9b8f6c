"""A tool call that a server passes on as text is no answer. An answer that only comes close to one is."""

import time

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from tests.support.model_server import ModelServer, Say
from troupeflow import Agent
from troupeflow.testing import ScriptedModel, tool_call

AS_JSON = '{"name": "refund", "arguments": {"order": "A1"}}'
TAGGED = f"<tool_call>\n{AS_JSON}\n</tool_call>"
AGAIN = "The second reply."


def refund(order: str) -> str:
    """Refunds an order."""
    return "Refunded."


def answer(said, task="Refund A1.", *, after_a_call=False, **options):
    script = [*[tool_call("refund", order="Z9")] * after_a_call, said, AGAIN]
    return Agent("a", model=ScriptedModel(script), tools=[refund], **options).run(task).output


@pytest.mark.parametrize("when", [{}, {"after_a_call": True}, {"after_a_call": True, "max_tool_rounds": 1}], ids=str)
def test_a_call_is_no_answer(when):
    for said in (
        'One moment. <tool_call id="1" name="refund">{"order": "A1"}</tool_call>',
        '<tool_call id="1" name="refund">\norder: A1\n</tool_call>',
        '好的，我来办理。refund{"order": "A1"}',
        '好的，我来办理。refund(order="A1")',
        'One moment. refund({"order": "A1"})',
        "I will do it now.call:refund{order:A1}",
        'call:refund{order:<|"|>A1\nA2<|"|>}',
        "One moment <call:default_api:refund{order:A1}/>",
        "A1</parameter>\n</invoke>",
        '[Called refund with parameters: {"order": "A1"}]',
    ):
        assert answer(said, **when) == AGAIN, said


def test_a_call_at_the_end_of_a_sentence_is_no_answer_unless_it_may_tell_of_one_that_ran():
    said = 'So I call refund{"order": "Z9"}'
    assert (answer(said), answer(said, after_a_call=True)) == (AGAIN, said)


@pytest.mark.parametrize("after_a_call", [False, True])
def test_an_answer_that_comes_close_to_a_call_stands(after_a_call):
    for said in (
        'Some models write <tool_call id="1" name="x"> before the arguments.',
        "Gemma writes `call:refund{order:A1}`",
        "It ends with `</parameter></invoke>`.",
        'You can use refund(order="A1")',
        'It is easy. refund(order="A1") sends the money back.',
        "It is a set. refund{1, 2}",
        'It is new. partial_refund{"order": "A1"}',
        "The style is:\n```css\na { top: 0 } .refund{order: 1}\n```",
        '{"name": "Ann", "order": "A1", "wish": "refund"}',
        '{"name": "refund"}',
        '{"name": "refund", "order": "A1", "status": "done"}',
        '{"requests": [{"name": "refund", "order": "A1"}]}',
    ):
        assert answer(said, after_a_call=after_a_call) == said


def test_json_with_a_tools_name_and_arguments_stands_if_it_was_asked_for():
    class Decision(BaseModel):
        action: str
        order: str

    said = '{"action": "refund", "order": "A1"}'
    assert answer(said, output=Decision) == Decision(action="refund", order="A1")
    assert answer(said, "Give the action and the order as JSON.") == said
    assert answer(said, "退款，然后用 JSON 汇报。", after_a_call=True) == said


@pytest.mark.parametrize("key", ["action", "name", "tool"])
def test_json_that_proposes_or_reports_an_action_stands(key):
    said = f'{{"{key}": "refund", "order": "Z9"}}'
    for task in (
        "Reply with an object: action, order.",
        "Do not carry it out. Reply in JSON.",
        f"Classify: reply with {key} and order only.",
        "先不要执行，返回工具名和参数。",
    ):
        assert answer(said, task) == said, task
    for report in said, f"It went through. Summary:\n```json\n{said}\n```", f"I ran this:\n\n{said}":
        assert answer(report, after_a_call=True) == report
    assert answer(proposal := f"I propose:\n```json\n{said}\n```") == proposal


def test_bare_json_with_a_tools_name_and_arguments_is_a_call_if_nobody_asked_for_data():
    for said in '{"name": "refund", "order": "A1"}', '{"type": "function", "tool": "refund", "order": "A1"}':
        assert answer(said) == AGAIN


def test_a_reply_that_is_only_a_call_is_no_answer_even_with_broken_json_or_a_slightly_wrong_name():
    for said in AS_JSON[:-1], AS_JSON.replace("refund", "do_refund"), AS_JSON.replace("refund", "Refund"):
        assert answer(said) == AGAIN, said


def test_json_that_only_resembles_a_call_stands():
    class Job(BaseModel):
        name: str
        arguments: dict

    near = AS_JSON.replace("refund", "refunds")
    assert answer(near, output=Job).name == "refunds"
    assert answer(near, "Give the job as JSON.") == near
    for said in AS_JSON.replace("refund", "nightly"), f"{near} is the job.", near.replace("order", "properties"):
        assert answer(said) == said


def test_an_answer_may_quote_the_call_that_ran_but_no_other():
    for form in (
        'It is done. refund(order="%s")',
        '<think>I sent <tool_call>{"name": "refund", "arguments": {"order": "%s"}}</tool_call></think>Done.',
        "<think>I did refund order Z9. <function=refund><parameter=order>\n%s\n</parameter></function></think>Done.",
    ):
        assert answer(form % "Z9", after_a_call=True) == (form % "Z9").rpartition("</think>")[2]
        assert answer(form % "Z99", after_a_call=True) == AGAIN


def test_a_task_that_asks_for_a_call_to_be_made_keeps_the_check():
    for task in (
        "调用 refund 给 A1 退款，用 JSON 返回结果",
        "请调用工具退款并按以下格式回答",
        "用JSON格式返回调用结果",
        "调用 refund，以 JSON 格式回答",
        "I want you to call refund for A1 and answer in JSON.",
        "You must call refund and give the result as JSON.",
        "Write a summary of the customer call",
        "Show the transcript of the call",
        "Write to Ann and ask her to call me.",
    ):
        assert answer(TAGGED, task) == AGAIN, task


def test_a_task_that_asks_to_see_a_call_gets_it():
    for task in (
        "怎么调用 refund？",
        "如何用 Python 调用这个工具",
        "调用 refund 的 JSON 是什么样的",
        "调用退款工具的格式是什么",
        "工具调用格式是什么",
        "用 JSON 写出这次工具调用",
        "写一段代码，调用 refund",
        "给我一个 refund 的示例",
        "How do I call refund?",
        "Write a script that calls refund.",
        "Give me the tool call as JSON.",
        "Show me the call.",
        "Write the client call in Python.",
        "如何使用 Python 调用 refund？",
        "用 Python 调用 refund，给我代码",
        "这个函数调用怎么写？",
        "refund 的调用代码是什么？",
        "把这句话转换成 JSON 格式的函数调用",
        "把这句话转换成函数调用，用 JSON 返回",
        "请用 JSON 格式输出工具调用，不要执行",
        "用 JSON 返回调用 refund 的请求",
        "怎么调用 refund，用 JSON 回答",
        "I need to call refund in my Python script.",
        "Convert this to a function call and output it as JSON",
        "Convert this to a function call and answer in JSON",
    ):
        with pytest.warns(UserWarning, match="No tool ran"):
            assert answer(TAGGED, task) == TAGGED, task


@pytest.mark.parametrize("streaming", [False, True])
def test_a_call_that_ends_the_thinking_is_asked_for_again(streaming):
    replies = Say("I will refund it.", reasoning=f"Do it.\n{TAGGED}\n"), Say(f"<think>{TAGGED}\n</think>I will.")
    with ModelServer([*replies, Say(calls=[("refund", {"order": "A1"})]), "Done."], "deepseek") as server:
        assert Agent("a", model=server.model(streaming=streaming), tools=[refund]).run("t").output == "Done."
    assert server.requests[-1].tool_results == ["Refunded."]


def test_a_call_is_found_in_each_kind_of_thinking():
    for said in (
        AIMessage([{"type": "thinking", "thinking": TAGGED}, {"type": "text", "text": "I will."}]),
        AIMessage("I will.", additional_kwargs={"reasoning_content": "refund:0{}<|tool_calls_section_end|>"}),
        "<function=refund><parameter=order>A1</parameter></function></think>\n\nI will.",
    ):
        assert answer(said) == AGAIN, said


def test_thinking_may_weigh_a_call_and_decide_against_it():
    for thought in f"I could write {TAGGED} but it is too late.", f'{TAGGED} No. {{"late": true}}', "Write <function>":
        assert answer(f"<think>{thought}</think>It is too late.") == "It is too late."
    assert Agent("a", model=ScriptedModel([f"<think>{TAGGED}</think>No."])).run("t").output == "No."


def test_long_texts_are_checked_quickly():
    started = time.process_time()
    for piece in "。refund{", "<tool_use a=", "调用 a", "how a ", "写代码", "</mm:think", "<|begin_of_box|>":
        assert answer(TAGGED, piece * 20_000) == AGAIN
        assert answer(said := f"So {piece * 20_000}.") == said
    assert time.process_time() - started < 10
