"""The CPU time of 100 steps' fingerprints: python -m benchmarks.fingerprints"""

import time
import timeit
from statistics import median

from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field

from benchmarks.measuring import report
from troupeflow import Agent, Function
from troupeflow.engine.definitions import definition_of
from troupeflow.engine.fingerprints import Masking

PRICES = {f"item {number}": number for number in range(200)}
calls = []


class Verdict(BaseModel):
    reason: str = Field(description="One sentence")
    score: float = Field(ge=0, le=1)


def price(item: str) -> int:
    """The price of an item."""
    calls.append(item)
    return PRICES[item]


def as_a_run_does(steps):
    masking = Masking()
    return [definition_of(step, None, masking) for step in steps]


def main():
    model = ChatOpenAI(api_key="none")
    kinds = {
        "functions": lambda n: Function(lambda item: price(item) * n),
        "agents": lambda n: Agent("judge", f"Judge part {n}.", model=model, tools=[price], output=Verdict),
    }
    for name, make in kinds.items():
        steps = [make(n) for n in range(100)]
        taken = median(timeit.repeat(lambda steps=steps: as_a_run_does(steps), timer=time.process_time, number=1))
        report(f"fingerprints of 100 {name}, over 50 ms", taken / 0.05, 1, f"{taken * 1000:.0f} ms")


if __name__ == "__main__":
    main()
