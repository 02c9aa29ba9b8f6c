"""Calls that come together leave one after another, and still all wait for their replies at once."""

import asyncio

import httpx2
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI

from troupeflow.models.call import call_model
from troupeflow.models.staggering import wait_for_turn

REPLY = {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": "Hello."}}]}


async def test_the_first_request_leaves_before_the_last_is_made():
    log, everyone = [], asyncio.Barrier(50)

    async def answer(request):
        log.append("sent")
        await everyone.wait()
        return httpx2.Response(200, json=REPLY)

    client = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    model = ChatOpenAI(model="m", base_url="http://127.0.0.1/v1", api_key="k", http_async_client=client)
    calls = [call_model(model, [HumanMessage("Hi.")], on_restart=lambda: log.append("made")) for _ in range(50)]
    replies = await asyncio.gather(*calls)
    assert [reply.message.text for reply in replies] == ["Hello."] * 50
    assert "made" in log[log.index("sent") :]


async def test_the_line_keeps_its_order_and_passes_over_a_cancelled_call():
    started = []

    async def call(number):
        await wait_for_turn()
        started.append(number)

    calls = [asyncio.create_task(call(number)) for number in range(200)]
    await asyncio.sleep(0)
    calls[100].cancel()
    await asyncio.gather(*calls, return_exceptions=True)
    assert started == [number for number in range(200) if number != 100]
