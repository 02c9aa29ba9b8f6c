"""Whether a tool round costs as much in a long turn as in a short one: python -m benchmarks.tool_rounds"""

import time
from statistics import median

from langchain_core.messages import AIMessage

from benchmarks.measuring import report
from troupeflow import Agent
from troupeflow.testing import FunctionModel, tool_call

FEW, MANY, REPEATS = 30, 300, 5
USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


async def look(query: str) -> str:
    return f"{query} and some text. " * 30


def cpu_a_round(rounds):
    async def reply(messages):
        said = tool_call("look", query=str(len(messages))) if len(messages) < 2 * rounds else AIMessage("done")
        return said.model_copy(update={"usage_metadata": USAGE})  # Or the fake model would count every message.

    started = time.process_time()
    for _ in range(MANY // rounds):
        Agent("agent", model=FunctionModel(reply), tools=[look], max_tool_rounds=rounds + 1).run("x")
    return (time.process_time() - started) / MANY


def main():
    cpu_a_round(FEW)
    few, many = map(median, zip(*((cpu_a_round(FEW), cpu_a_round(MANY)) for _ in range(REPEATS)), strict=True))
    report(f"CPU for a tool round, {MANY} over {FEW}", many / few, 2, f"{few * 1e3:.2f} and {many * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
