"""Whether a long list or a long conversation costs more for each part: python -m benchmarks.shapes"""

import asyncio
import hashlib
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.measuring import report
from benchmarks.scaling import peak_of, tick
from troupeflow import Agent, Map
from troupeflow.testing import FunctionModel

FEW, MANY, ROUNDS, TURNS = 1000, 10_000, 3, 200


async def items():
    def over(count):
        return lambda: Map(tick).arun(list(range(count)))

    async def cpu_an_item(count):
        started = time.process_time()
        for _ in range(MANY // count):
            await over(count)()
        return (time.process_time() - started) / MANY

    times = [(await cpu_an_item(FEW), await cpu_an_item(MANY)) for _ in range(ROUNDS)]
    small, large = map(median, zip(*times, strict=True))
    report(f"CPU for an item, {MANY} over {FEW}", large / small, 1.3, f"{small * 1e3:.2f} and {large * 1e3:.2f} ms")
    small, large = await peak_of(over(FEW)) / FEW, await peak_of(over(MANY)) / MANY
    report(f"Memory for an item, {MANY} over {FEW}", large / small, 1.3, f"{small / 1e3:.1f} and {large / 1e3:.1f} kB")


def turns():
    flow = Agent("a", model=FunctionModel(lambda said: hashlib.shake_256(said[-1].text.encode()).hexdigest(500)))
    with tempfile.TemporaryDirectory() as folder:
        store, sizes = Path(folder, "runs.db"), []
        for turn in range(TURNS):
            flow.run(f"Turn {turn}", thread="t", checkpointer=store)
            sizes.append(store.stat().st_size)
    half = TURNS // 2
    first, second = sizes[half - 1] - sizes[0], sizes[-1] - sizes[half]
    report(
        f"Bytes stored by the last {half} turns, over the first {half}", second / first, 1.3, f"{sizes[-1]:,} in all"
    )


if __name__ == "__main__":
    asyncio.run(items())
    turns()
