"""Generated programs: a chain of links, each reaching the next by one of many ways, and each with a number to edit."""

import ast
import random
import re

from tests.support.sources import load
from troupeflow.engine.fingerprints import digest

HEAD = "import collections, dataclasses, functools, types\nfrom pydantic import BaseModel, field_validator\n"
# Each defines `f@`, which notes its call by NOTE and gives NUMBER plus what NEXT gives.
LINKS = [
    "def f@(x):\n NOTE\n return NUMBER + NEXT(x)",
    "K@ = NUMBER\ndef f@(x):\n NOTE\n return sum(K@ + NEXT(y) for y in [x])",
    "def f@(x, k=NUMBER, g=NEXT):\n NOTE\n return k + g(x)",
    "def make@(k, g):\n def f(x):\n  NOTE\n  return k + g(x)\n return f\nf@ = make@(NUMBER, NEXT)",
    "T@ = {'k': [NUMBER], 'g': NEXT}\ndef f@(x):\n t = T@\n NOTE\n return t['k'][0] + t.get('g')(x)",
    "T@ = [NUMBER, NEXT]\ndef f@(x):\n k, g = T@\n NOTE\n return k + g(x)",
    "def g@(o, x):\n NOTE\n return o.k + o.g(x)\nf@ = functools.partial(g@, types.SimpleNamespace(k=NUMBER, g=NEXT))",
    "class C@:\n def __init__(s, k): s.k, s.n = k, 0\n def __call__(s, x):\n  s.n += 1\n  NOTE\n"
    "  return s.k + NEXT(x)\nf@ = C@(NUMBER)",
    "@dataclasses.dataclass\nclass C@:\n k: int = NUMBER\n def g(s, x):\n  NOTE\n  return s.k + NEXT(x)\n"
    "f@ = lambda x: C@().g(x)",
    "class C@(BaseModel):\n a: int\n @field_validator('a')\n def v(cls, x):\n  NOTE\n  return NUMBER + NEXT(x)\n"
    "f@ = lambda x: C@(a=x).a",
    "def d@(g):\n @functools.wraps(g)\n def f(*a): return NUMBER + g(*a)\n return f\n"
    "@d@\ndef f@(x):\n NOTE\n return NEXT(x)",
    "H@ = [NUMBER]\ndef f@(x):\n H@.append(x)\n NOTE\n return H@[0] + NEXT(x)",
    "def f@(x):\n try:\n  NOTE\n  raise KeyError\n except KeyError:\n  return NUMBER + NEXT(x) if x or not x else 0",
]
NOTES = [
    ("", "pass"),
    ("log@ = []", "log@.append(x)"),
    ("log@ = [0]", "log@[0] += 1"),
    ("log@ = 0", "global log@; log@ += 1"),
    ("log@ = collections.Counter()", "log@[x] += 1"),
    ("log@ = {}", "log@.setdefault(x, []).append(len(log@))"),
    ("log@ = {}", "log@[x] = log@.get(x) or [x]"),
    ("log@ = []\ndef note@(to, x): to.append(x)", "note@(log@, x)"),
    ("log@ = types.SimpleNamespace(last=None)", "log@.last = (log@.last, x)"),
]


def program(links, numbers):
    parts = [HEAD, "def f0(x): return x"]
    for n, ((link, (log, note)), number) in enumerate(zip(links, numbers, strict=True), 1):
        text = f"{log}\n{link}".replace("NOTE", note).replace("NUMBER", str(number)).replace("NEXT", f"f{n - 1}")
        parts.append(re.sub(r"(?<=\w)@", str(n), text))
    return "\n".join([*parts, f"f = f{len(links)}"])


def laid_out_anew(source, rng):
    lines = ast.unparse(ast.parse(source)).replace("(x)", "(\nx\n)").splitlines()
    return "\n".join(line + rng.choice(["", "  # A remark.", "\n"]) for line in lines) + "\nUNUSED = 1"


def test_a_fingerprint_changes_when_the_result_does_and_not_with_layout_or_use():
    rng = random.Random(13)
    for _ in range(60):
        links = [(rng.choice(LINKS), rng.choice(NOTES)) for _ in range(rng.randint(1, 5))]
        numbers = [rng.randrange(100) for _ in links]
        source = program(links, numbers)
        f = load(source).f
        first, result = digest(f), f(1)
        f(2)
        assert digest(f) == first == digest(load(laid_out_anew(source, rng)).f), source
        numbers[rng.randrange(len(numbers))] += 1
        edited = load(program(links, numbers)).f
        assert digest(edited) != first, source
        assert edited(1) == result + 1
