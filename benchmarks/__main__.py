"""Every benchmark, each in a fresh process: python -m benchmarks"""

import subprocess
import sys

from benchmarks.measuring import ROOT, hardware

print(hardware())
failed = False
for name in (
    "peers",
    "streaming",
    "at_size",
    "dags",
    "scaling",
    "fingerprints",
    "editing",
    "shapes",
    "tool_rounds",
    "startup",
    "durability",
    "serving",
    "workers",
    "search",
    "answers",
    "evaluation",
):
    print(f"\n## {name}", flush=True)
    failed |= subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT).returncode != 0
sys.exit(failed)
