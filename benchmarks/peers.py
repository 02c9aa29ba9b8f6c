"""troupeflow beside its peers, on one loopback model server: python -m benchmarks.peers [ROUNDS]

Each has a process of its own, so none pays for another's imports in garbage collection. They take turns.
"""

import asyncio
import multiprocessing
import os
import sys
import time
from statistics import fmean, median

import httpx

from benchmarks.contenders import CHAIN, CONTENDERS, WIDE
from benchmarks.measuring import report
from benchmarks.model_service import REPLY, model_service

ROUNDS, WARM_UPS = 21, 2
# A full garbage collection takes as long as 50 calls, and comes every two or three fan-outs. In a mean, each contender
# pays its share. One timing would be luck.
TIMED = 3
QUIET = {
    "LANGSMITH_TRACING": "false",
    "ENABLE_INSTRUMENTATION": "false",
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OPENAI_API_KEY": "none",
    "NO_PROXY": "127.0.0.1",
}


def _contend(name, pipe):
    async def measure(job):
        getattr(job, "prepare", lambda: None)()
        wall, cpu = time.perf_counter(), time.process_time()
        output = await job()
        return output, time.perf_counter() - wall, time.process_time() - cpu

    jobs = CONTENDERS[name]()
    with asyncio.Runner() as runner:
        while True:
            job = jobs[pipe.recv()]
            # Between turns, connections outlive some clients' keep-alive. A first go opens them again for all alike.
            runner.run(measure(job))
            outputs, walls, cpus = zip(*(runner.run(measure(job)) for _ in range(TIMED)), strict=True)
            pipe.send((set(outputs), fmean(walls), fmean(cpus)))


def main(rounds=ROUNDS):
    with model_service() as url, httpx.Client(trust_env=False) as counter:
        os.environ.update(QUIET, OPENAI_BASE_URL=url)
        processes, pipes = multiprocessing.get_context("spawn"), {}
        for name in CONTENDERS:
            pipes[name], theirs = processes.Pipe()
            processes.Process(target=_contend, args=(name, theirs), daemon=True).start()
            theirs.close()

        def turn(name, job, expected, calls):
            before = counter.get(url).json()
            pipes[name].send(job)
            outputs, wall, cpu = pipes[name].recv()
            made = counter.get(url).json() - before
            assert (outputs, made) == ({expected}, (1 + TIMED) * calls), f"{name} did other work"
            return wall, cpu

        steps, fans = {name: [] for name in pipes}, {name: [] for name in pipes}
        for _ in range(WARM_UPS + rounds):
            for name in pipes:
                steps[name].append(turn(name, 0, REPLY, CHAIN)[1] / CHAIN)
                fans[name].append(turn(name, 1, WIDE, WIDE)[0])
        for process in multiprocessing.active_children():
            process.kill()
    step, fan = ({name: median(times[WARM_UPS:]) for name, times in each.items()} for each in (steps, fans))
    print(f"| | CPU for an agent step | {WIDE} agents at once, then a join |\n|---|---|---|")
    for name in pipes:
        print(f"| {name} | {step[name] * 1000:.2f} ms | {fan[name]:.3f} s |")
    floor, ours, bare, *others = pipes
    report("CPU a step, over bare LangGraph's", step[ours] / step[bare], 1)
    report("CPU a step, over the best other peer's", step[ours] / min(step[name] for name in others), 1)
    report("Fan-out, over the best peer's", fan[ours] / min(fan[name] for name in (bare, *others)), 1)
    report("Fan-out, over the floor", fan[ours] / fan[floor], 1.25)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
