"""CPU for a streamed token, over that of `ChatOpenAI.astream` alone: python -m benchmarks.streaming"""

import asyncio
import time
from statistics import median

from langchain_openai import ChatOpenAI

from benchmarks.measuring import report
from benchmarks.model_service import TOKENS, model_service
from troupeflow import Agent

ROUNDS = 101


async def measure(url):
    model = ChatOpenAI(model="fast", base_url=url, api_key="none")
    agent = Agent("a", "Be brief.", model=model)

    async def ours():
        return sum([event.type == "token" async for event in (await agent.astart("Go.")).astream()])

    async def alone():
        return sum([bool(chunk.text) async for chunk in model.astream("Go.")])

    async def cpu(job):
        started = time.process_time()
        assert await job() == TOKENS
        return (time.process_time() - started) / TOKENS

    pairs = [(await cpu(ours), await cpu(alone)) for _ in range(ROUNDS + 1)][1:]
    # The host's speed drifts, so each round is compared with the one beside it.
    ratio, with_us = median(one / other for one, other in pairs), median(one for one, _ in pairs)
    report("CPU for a streamed token, over ChatOpenAI's", ratio, 1.2, f"{with_us * 1e6:.0f} µs")


if __name__ == "__main__":
    with model_service() as address:
        asyncio.run(measure(address))
