"""In each source, «old|new» marks an edit, and `f` is what is fingerprinted."""

import os
import re
import subprocess
import sys
import textwrap

import pytest

from tests.support.pattern_table import PATTERNS
from tests.support.sources import load
from troupeflow import Agent, read_page, search_folder, search_web
from troupeflow.engine.fingerprints import NoFingerprint, digest
from troupeflow.testing import ScriptedModel

EDIT = re.compile(r"«([^|»]*)\|([^»]*)»")
PRELUDE = """
import asyncio, collections, dataclasses, enum, functools, io, itertools, logging, os, queue, random, re, threading
from pathlib import Path
from typing import *
from types import SimpleNamespace
from pydantic import AfterValidator, BaseModel, Field, SecretStr, create_model, field_validator
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, tool
from langgraph.graph import START, StateGraph
from troupeflow import *
from troupeflow.testing import *
"""

EDITS = {
    "constant": "f = lambda x: x * «2|3»",
    "a getenv of your own": "def getenv(name): return «1|2»\nf = lambda x: getenv('A')",
    "int or float": "K = «1|1.0»\nf = lambda x: K",
    "order of a dict": "K = «{'a': 1, 'b': 2}|{'b': 2, 'a': 1}»\nf = lambda x: str(K)",
    "keyword": "f = lambda x: dict(«a|b»=x)",
    "into a try": "def f(x):\n  «a = x[0]|pass»\n  try:\n    «pass|a = x[0]»\n    b = 1\n  except IndexError: return 0",
    "default": "def f(x, *, k=«1|2»): return k",
    "closure": "def make(k): return lambda x: k\nf = make(«1|2»)",
    "helper's helper": "K = «1|2»\ndef a(): return [K for _ in 'a']\ndef b(): return a() + b()\nf = lambda x: b()",
    "table of functions": "T = {'a': lambda: «1|2»}\nf = lambda x: T[x]()",
    "fixed key": "C = {'a': {'b': «1|2»}}\ndef f(x):\n  a = C.get('a')\n  return a['b']",
    "method under another name": "C = {'a': «1|2»}\ndef f(x):\n  get = C.get\n  return get(x)",
    "either of two": "A, B = [1], [«1|2»]\nf = lambda x: (A if x else B)[0]",
    "large table": "T = [[n] for n in range(100)] + [«1|2»]\nf = lambda x: T",
    "match": "C = {'a': «1|2»}\ndef f(x):\n  match C:\n    case {'a': 1}: return x",
    "function's attribute": "def g(): pass\ng.k = «1|2»\nf = lambda x: getattr(g, x)",
    "eval": "K = «1|2»\nf = lambda x: eval('K * x')",
    "class in a function": "K = «1|2»\ndef f(x):\n  class A:\n    k = K\n  return A.k",
    "partial": "f = functools.partial(lambda k, x: k, «1|2»)",
    "library's partial": "f = functools.partial(round, ndigits=«1|2»)",
    "library function": "from math import «floor|ceil» as g\nf = lambda x: g(x)",
    "library module": "import «json|pickle» as m\nf = lambda x: m.dumps(x)",
    "bound method": "class A:\n  def __init__(s, k): s.k = k\n  def g(s, x): return s.h()\n  def h(s): return s.k\n"
    "f = A(«1|2»).g",
    "super": "class A:\n  def g(s): return «1|2»\nclass B(A):\n  def __call__(s, x): return super().g()\nf = B()",
    "property": "class A:\n  @property\n  def k(s): return «1|2»\na = A()\nf = lambda x: a.k",
    "descriptor": "class D:\n  def __get__(s, o, _): return vars(o)['k'] * «1|2»\n"
    "  def __set__(s, o, k): vars(o)['k'] = k\nclass A:\n  k = D()\na = A()\na.k = 1\nf = lambda x: a.k",
    "__setattr__": "class A:\n  def __setattr__(s, n, k): vars(s)[n] = k * «1|2»\na = A()\n"
    "def f(x):\n  a.k = x\n  return a.k",
    "validated assignment": "class A(BaseModel, validate_assignment=True):\n"
    "  k: Annotated[int, AfterValidator(lambda k: k * «1|2»)] = 0\na = A()\ndef f(x):\n  a.k = x\n  return a.k",
    "context variable's default": "import contextvars\nV = contextvars.ContextVar('v', default=«1|2»)\n"
    "f = lambda x: V.get()",
    "method caller": "import operator\nf = operator.methodcaller('split', sep='«,|;»')",
    "a file's key": "f = lambda s3: s3.get_object(Key='reports/2024/q«1|2».csv')",
    "an upload's key": "KEY = 'uploads/9f8a7b6c5d«0|1»/report.pdf'\nf = lambda x: KEY",
    "a cache's key": "CACHE_KEY = 'sales_report_2024_v«1|2»'\nf = lambda x: x[CACHE_KEY]",
    "slots": "@dataclasses.dataclass(slots=True)\nclass A:\n  k: int\na = A(«1|2»)\nf = lambda x: str(a)",
    "class constant": "class A:\n  K = «1|2»\n  def g(s): return s.K\nf = lambda x: A().g()",
    "class's default": "class A:\n  k = «1|2»\n  def g(s, x):\n    if x: s.k = x\n    return s.k\nf = A().g",
    "__getattr__'s default": "class A:\n  def __getattr__(s, n): return «1|2»\na = A()\n"
    "def f(x):\n  if x: a.k = x\n  return a.k",
    "class's special constant": "class A:\n  __version__ = '«a|b»'\nf = lambda x: A().__version__",
    "length of what grows": "S = {«1|1, 2»}\ndef f(x):\n  S.add(x)\n  return len(S)",
    "count in what grows": "L = [«1|2»]\ndef f(x):\n  L.append(x)\n  return L.count(1)",
    "class method": "class A:\n  K = «1|2»\n  @classmethod\n  def g(c, x): return c.K\nf = A.g",
    "enum": "class E(enum.Enum):\n  A = «1|2»\nf = lambda x: E(x)",
    "named tuple": "P = collections.namedtuple('P', 'a b', defaults=[«1|2»])\nf = lambda x: P(x)",
    "decorator's argument": "def times(k):\n  return lambda g: functools.wraps(g)(lambda x: g(x) * k)\n"
    "f = times(«1|2»)(lambda x: x)",
    "cached": "@functools.cache\ndef f(x): return «1|2»",
    "dispatched": "@functools.singledispatch\ndef f(x): return 0\n@f.register\ndef _(x: int): return «1|2»",
    "tenacity": "import tenacity\n@tenacity.retry(stop=tenacity.stop_after_attempt(2))\ndef f(x): return «1|2»",
    "annotation's class": "class A(BaseModel):\n  def g(s): return «1|2»\ndef f(x: 'list[A]'): return x[0].g()",
    "field's description": "class f(BaseModel):\n  a: int = Field(description='«a|b»')",
    "schema's docstring": "class f(BaseModel):\n  '«a|b»'",
    "validator": "class A(BaseModel):\n  a: int\n  @field_validator('a')\n  def v(cls, a): return a * «1|2»\n"
    "class f(BaseModel):\n  inner: list[A] | None",
    "validator's field": "class f(BaseModel):\n  a: int\n  b: int\n  @field_validator('«a|b»')\n"
    "  def v(cls, a): return 1",
    "annotated validator": "f = create_model('Out', a=(Annotated[int, AfterValidator(lambda a: «1|2»)], 0))",
    "model's config": "class f(BaseModel, extra='«allow|forbid»'): pass",
    "typed dict": "class A(TypedDict):\n  a: Literal['«a|b»']\nf = list[A]",
    "instance": "class A(BaseModel):\n  a: int\nf = A(a=«1|2»)",
    "tool": "@tool\ndef f(x: int):\n  'Adds.'\n  return «1|2»",
    "tool's docstring": "def g(x: int):\n  '«Adds|Takes».'\nf = lambda x: tool(g)",
    "tool class": "class T(BaseTool):\n  name: str = 't'\n  description: str = ''\n  calls: list = []\n  k: int\n"
    "  def _run(s, x):\n    s.calls.append(x)\n    return s.k\nf = T(k=«1|2»)",
    "chain": "f = ChatPromptTemplate([('user', '«a|b» {x}')]) | FunctionModel(str) | RunnableLambda(str)",
    "runnable": "f = RunnableLambda(lambda x: «1|2»).with_retry()",
    "graph's node": "S = TypedDict('S', {'a': int})\n"
    "f = StateGraph(S).add_node('n', lambda s: {'a': «1|2»}).add_edge(START, 'n').compile()",
    "graph's route": "S = TypedDict('S', {'a': int})\n"
    "f = StateGraph(S).add_node('n', lambda s: s).add_conditional_edges(START, lambda s: '«n|__end__»').compile()",
    "create_agent": "from langchain.agents import create_agent\n"
    "f = create_agent(FunctionModel(str), [tool(description='Adds.')(lambda x: 1)], system_prompt='«a|b»')",
    "create_agent's tool": "from langchain.agents import create_agent\n"
    "f = create_agent(FunctionModel(str), [tool(description='Adds.')(lambda x: «1|2»)])",
    "chat model": "from langchain_openai import ChatOpenAI\nf = ChatOpenAI(api_key='k', max_tokens=«1|2»)",
    "model's address": "from langchain_openai import ChatOpenAI\n"
    "f = ChatOpenAI(api_key='k', base_url='http://127.0.0.1/«a|b»').bind(stop=['a'])",
    "script": "f = ScriptedModel([tool_call('a'), '«a|b»'])",
    "named workflow": "flow = Sequential([Agent('a', '«a|b»', model='local')])\nf = lambda x: flow.run(x).output",
    "workflow's check": "f = Agent('a', model='local', check=lambda x: «1|2»).as_tool()",
    "workflow as an agent": "f = Loop(lambda x: «1|2», until=bool, max_rounds=2).as_agent()",
    "compiled workflow": "f = Sequential([lambda x: «1|2»]).compile()",
    "own parts": "class A:\n  def fingerprint_parts(s): return s.k\na = A()\na.k, a.g = «1|2», (n for n in 'a')\n"
    "f = lambda x: a.g",
    "array": "import numpy\nA = numpy.zeros(2000)\nA[1000] = «1|2»\nf = lambda x: A.sum()",
    "pattern": "P = re.compile('«a|b»')\nf = lambda x: P.match(x)",
    "seed": "R = random.Random(«1|2»)\nf = lambda x: R.random()",
    "no secret": "STOP_TOKEN, SORT_KEY = '«</s>|</t>»', 'created_at'\nf = lambda x: (STOP_TOKEN, SORT_KEY)",
    "prompt about passwords": "P = {'password': '«Tell them to call|Send the link».'}\nf = lambda x: P[x]",
    "prompt in the code": "f = lambda x: {'reset_password': '«Call us|Use the link»', 'a': 1}[x]",
    "prompt in Chinese": "FORGOT_PASSWORD = '«请致电|请点击链接»'\nf = lambda x: FORGOT_PASSWORD",
    "route of a topic": "R = {'reset_password': '«support|security»'}\nf = lambda x: R[x]",
    "link to a page": "PASSWORD = 'https://example.com/«a|b»'\nf = lambda x: PASSWORD",
    "cookie": "COOKIE = '«chocolate|gingerbread»'\nf = lambda x: COOKIE",
    "bearer": "f = 'Explain bearer «securities|instruments».'",
    "words like a key": "f = 'Use sk-learn-«compatible|inspired»-models.'",
    "words like a label": "f = 'Set max_token=«100|200» first.'",
    "Chinese after a label": "f = '不要写password=abc，«要简短|要详细»'",
    # What is written is not always a log.
    "beside a counter": "S = {'n': 0, 'k': «1|2»}\ndef f(x):\n  S['n'] += 1\n  return dict(S)",
    "beside self's log": "class A:\n  def __call__(s, x):\n    s.calls.append(x)\n    return vars(s)\n"
    "f = A()\nf.calls, f.k = [], «1|2»",
    "conversation": "H = ['«a|b»']\ndef f(x):\n  H.append(x)\n  return str(H)",
    "replies": "R = ['«a|b»', 'c', 'd']\nf = lambda x: R.pop(0)",
    "iterator": "R = iter(['«a|b»', 'c'])\nf = lambda x: next(R)",
    "stock": "S = {1: «5|6»}\ndef f(x):\n  S[x] -= 1\n  return S[x]",
    "budget": "B = «5|6»\ndef f(x):\n  global B\n  B -= 1\n  return B",
    "seeded cache": "C = {0: «1|2»}\ndef f(x):\n  if x not in C: C[x] = x\n  return C[x]",
    "changed copy": "L = [«1|2»]\ndef g(l):\n  l = list(l)\n  l.append(0)\n  return l\nf = lambda x: g(L)",
    "counted copy": "N = «1|2»\ndef f(x):\n  n = N\n  n += 1\n  return n",
}

NOT_EDITS = {
    "comments and lines": "«|# Doubles.\n\n»def f(x):«|  # Here.»\n  «|'Doubles.'»\n  return («|\n»x *«|\n» 2)",
    "unused constant": "K, J = 1, «1|2»\nf = lambda x: K",
    "unused key": "C = {'a': 1, 'b': «1|2»}\nf = lambda x: C['a']",
    "import in another cell": "«import json|json = __import__('json')»\nf = lambda x: json.dumps(x)",
    "earlier calls": "calls = [«|1»]\nf = lambda x: calls.append(x)",
    "earlier count": "n = [«0|7»]\ndef f(x):\n  n[0] += 1\n  return n[0] > 2",
    "key by its name": "API_KEY = '«one|two»'\nf = lambda x: API_KEY",
    "random key": "KEY, X_KEY = 'wJalrXUtnFEMI/K7MDENG/bPxRfiCY«a|b»', '550e8400-e29b-41d4-a716-44665544000«0|1»'\n"
    "f = lambda x: (KEY, X_KEY)",
    "key by its form": "f = lambda x: x('sk-«a|b»0123456789abcdef')",
    "key by its keyword": "f = lambda x: x(api_key='«one|two»', headers={'a': 1, 'Authorization': '«one|two»'})",
    "password": "DB_PWD = '«one|two»'\nf = lambda x: x(DB_PWD, {'password': '«a|b»1!'}, password='«one|two»')",
    "header": "H = {'Authorization': 'Basic «YTpi|YTpj»', 'Cookie': 'id=«a|b»1234567'}\nf = lambda x: H",
    "key by its label": "f = 'Send Bearer «a|b»1b2c3d4e5 to /a?token=«a|b»bcdefghi&password=«a|b»'",
    "key in a closure": "def make(token): return lambda x: token\nf = make('«a|b»12345678')",
    "SecretStr": "S = SecretStr('«one|two»')\nf = lambda x: (S.get_secret_value(), SecretStr('«one|two»'))",
    "password in an address": "DB = 'postgresql://me:«one|two»@db/x'\nf = lambda x: DB",
    "model's key": "from langchain_openai import ChatOpenAI\nf = ChatOpenAI(api_key='«a|b»', "
    "base_url='http://me:«a|b»@127.0.0.1/v1?key=«a|b»', default_headers={'X-Team': '«a|b»'})",
    "environment": "from os import environ\nf = lambda x: environ[x]",
    "plumbing": "import httpx2\n"
    "L, E, Q, G = threading.Lock(), asyncio.Event(), queue.Queue(), logging.getLogger('«a|b»')\n"
    "C = httpx2.Client(headers={'a': '«a|b»'})\nf = lambda x: (L, E, Q, G, C.get(x))",
}

LOGS = {
    "append": "calls = []\ndef f(x):\n  calls.append(x)\n  return len(calls)",
    "bound append": "f = [].append",
    "append under a name": "note = [].append\nf = lambda x: note(x)",
    "local name": "calls = []\ndef f(x):\n  log = calls\n  log.append(x)",
    "default": "def f(x, calls=[]): calls.append(x)",
    "partial": "f = functools.partial(lambda calls, x: calls.append(x), [])",
    "through a helper": "calls = []\ndef note(log, x): log.append(x)\nf = lambda x: note(calls, x)",
    "read before the writer is met": "calls = []\ndef z(x): calls.append(x)\nf = lambda x: (list(calls), z(x))",
    "+=": "calls, text = [], ''\ndef f(x):\n  global calls, text\n  calls += [x]\n  text += 'a'\n  return calls, text",
    "nonlocal": "def make():\n  n = 0\n  def f(x):\n    nonlocal n\n    n = n + 1\n    return n\n  return f\n"
    "f = make()",
    "Counter": "C = collections.Counter()\ndef f(x):\n  C[x] += 1\n  C['all'] += 1\n  C.update('a')\n  return C[x]",
    "get and add": "C = {}\ndef f(x):\n  C[x] = C.get(x, 0) + 1\n  C['n'] = C.get('n', 0) + 1\n  return C[x], C['n']",
    "groups": "G, D = {}, collections.defaultdict(list)\n"
    "def f(x):\n  G.setdefault(x, []).append(x)\n  D[x].append(x)\n  D['a'].append(x)\n  return str((G, D))",
    "nested": "S = {'calls': [], 'k': 1}\ndef f(x):\n  S['calls'].append(x)\n  S['last'] = x\n  return str(S)",
    "peak": "S = SimpleNamespace(now=0, peak=0)\ndef f(x):\n  S.now += 1\n  S.peak = max(S.peak, S.now)",
    "cache": "C = {}\ndef f(x):\n  if x not in C: C[x] = (n for n in 'a')\n  return C[x]",
    "lazy client": "C = None\ndef f(x):\n  global C\n  if C is None: C = (n for n in 'a')\n  return C",
    "lru_cache": "f = functools.lru_cache(lambda x: x)",
    "self": "class A:\n  def __init__(s): s.n, s.calls = 0, []\n  def note(s, x):\n    s.calls.append(x)\n"
    "    s.last = x\n"
    "  def __call__(s, x):\n    s.n += 1\n    s.note(x)\n    return s.n, s.last\nf = A()",
    "recorder": "@dataclasses.dataclass\nclass A:\n  calls: list\n  def note(s, x): s.calls.append(x)\n"
    "a = A([])\nf = lambda x: (a.note(x), str(a))",
    "class's log": "class A:\n  n, calls = 0, []\n  def g(s):\n    A.n += 1\n    s.calls.append(1)\n"
    "f = lambda x: A().g()",
    "class's counter": "class A:\n  n = 0\n  def __call__(s, x):\n    s.n += 1\n    return s.n\nf = A()",
    "type of self": "class A:\n  n = 0\n  def __call__(s, x): type(s).n += 1\nf = A()",
    "function's attribute": "def f(x):\n  f.calls += 1\n  return f.calls\nf.calls = 0",
    "cached property": "class A:\n  @functools.cached_property\n  def k(s): return 1\na = A()\nf = lambda x: (a.k, a)",
    "async": "calls = []\nasync def g(x): calls.append(await asyncio.sleep(0, x) or x)\n"
    "f = lambda x: asyncio.run(g(x))",
    "in a loop": "A = [SimpleNamespace(n=0), SimpleNamespace(n=0)]\ndef f(x):\n  for a in A: a.n += 1",
    "files": "F, S = open(os.devnull, 'a'), io.StringIO()\ndef f(x):\n  F.write('a')\n  print(x, file=S)",
    "moving": "N, R, Q = itertools.count(), random.Random(1), queue.Queue()\nfrom random import choice\n"
    "f = lambda x: (next(N), R.random(), Q.put(x), choice('ab'))",
    "mock": "from unittest.mock import Mock\nspy = Mock()\ndef f(x): spy(x)",
    "scripted model": "M = ScriptedModel(['a', 'b', 'c'])\nf = lambda x: M.invoke('a')",
    "function model": "calls = []\nM = FunctionModel(lambda m: calls.append(m) or 'a')\nf = lambda x: M.invoke('a')",
    "LangChain's fake": "from langchain_core.language_models import FakeListChatModel\n"
    "M = FakeListChatModel(responses=list('abc'))\nf = lambda x: M.invoke('a')",
    "tool": "calls = []\nT = tool(description='Notes.')(lambda x: calls.append(x))\nf = lambda x: T.invoke({'x': x})",
    "workflow": "calls = []\nflow = Sequential([lambda x: calls.append(x)])\nf = lambda x: flow.run(x)",
    "graph": "from langchain.agents import create_agent\nG = create_agent(FunctionModel(lambda _: 'a'))\n"
    "f = lambda x: G.invoke({'messages': 'a'})",
}


def versions(source):
    return [load(PRELUDE + EDIT.sub(side, source)) for side in (r"\1", r"\1", r"\2")]


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_the_fingerprint_and_loading_again_does_not(name):
    old, again, new = (digest(module.f) for module in versions(EDITS[name]))
    assert old == again != new


@pytest.mark.parametrize("name", NOT_EDITS)
def test_what_cannot_change_a_result_or_is_secret_does_not_count(name):
    assert len({digest(module.f) for module in versions(NOT_EDITS[name])}) == 1


@pytest.mark.parametrize("name", LOGS)
def test_what_the_code_itself_changes_is_no_edit(name):
    used, fresh, _ = versions(LOGS[name])
    before = digest(used.f)
    for number in (1, 2):
        used.f(number)
        assert digest(used.f) == before
    assert digest(fresh.f) == before


def test_an_edit_in_the_same_process_is_seen():
    module = load("""
        K, TABLE, HISTORY, PRICES, calls = 1, list(range(100)), ["a"], {"a": 1}, []
        class Settings:
            def set(self, k): self.k = k
        settings = Settings()
        def helper(): return 1
        def f(x):
            HISTORY.append(x)
            calls.append(x)
            if x not in PRICES: PRICES[x] = 0
            return K, TABLE, HISTORY, PRICES[x], helper(), vars(settings)
    """)
    seen = [digest(module.f)]
    for edit in ("K = 2", "TABLE[50] = 0", "HISTORY[0] = 'b'", "HISTORY = ['c']", "PRICES['a'] = 2", "settings.set(3)"):
        module.f(len(seen))
        assert digest(module.f) == seen[-1]
        exec(edit, vars(module))
        seen.append(digest(module.f))
    exec("def helper(): return 2", vars(module))
    assert len({*seen, digest(module.f)}) == 8


def test_a_method_that_nothing_calls_makes_no_log_of_what_it_adds_to():
    module = load("""
        class Rules:
            all = []
            @classmethod
            def register(cls, rule): cls.all.append(rule)
            def apply(self, x): return [rule(x) for rule in self.all]
        f = lambda x: Rules().apply(x)
    """)
    before = digest(module.f)
    module.Rules.register(abs)
    assert digest(module.f) != before


def test_a_searched_folder_counts_by_its_content(tmp_path):
    (file := tmp_path / "prices.md").write_text("It costs 10.")
    agent = Agent("reader", tools=[tool := search_folder(tmp_path), search_web("tavily", api_key="one"), read_page])
    before = digest(agent)
    tool.search("costs")
    file.touch()
    again = Agent("reader", tools=[search_folder(tmp_path), search_web("tavily", api_key="two"), read_page])
    assert digest(agent) == before == digest(again)
    file.write_text("It costs 20.")
    assert digest(agent) != before


def test_the_model_that_the_environment_names_counts(monkeypatch):
    agent, before = Agent("writer"), digest(Agent("writer"))
    monkeypatch.setenv("TROUPEFLOW_MODEL", "ollama:another")
    assert digest(agent) != before


@pytest.mark.parametrize("name", PATTERNS)
def test_each_pattern_has_a_fingerprint_that_sees_its_model(name):
    first, again, other = (digest(PATTERNS[name].build(ScriptedModel([reply]))) for reply in "aab")
    assert first == again != other


READS_OF_A_VARIABLE = [
    "os.environ[%r]",
    "os.environ.get(%r, 'a')",
    "os.getenv(%r).lower()",
    "environ[%r]",
    "getenv(%r)",
    "(lambda name: os.getenv(name))(%r)",
    "[environ.get(name) for name in (%r, 'UNSET')]",
    "dict(os.environ).get(%r)",
]


@pytest.mark.parametrize("read", READS_OF_A_VARIABLE)
@pytest.mark.parametrize(("name", "counts"), [("SHOP_REGION", True), ("SHOP_API_KEY", False), ("DB_PASSWORD", False)])
def test_a_variable_that_the_code_names_counts_unless_it_is_a_secret(monkeypatch, read, name, counts):
    f = load(f"import os\nfrom os import environ, getenv\nf = lambda x: {read % name}").f
    found = [digest(f)]
    for variable, value in [(name, "north"), (name, "south"), ("ANOTHER", "east")]:
        monkeypatch.setenv(variable, value)
        found.append(digest(f))
    assert len(set(found)) == (3 if counts else 1) and found[2] == found[3]


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda x: 'SHOP_REGION' in os.environ",
        "NAME = 'SHOP_REGION'\nf = lambda x: os.environ[NAME]",
        "def setting(name): return os.getenv(name)\nf = lambda x: setting('SHOP_REGION')",
        "f = lambda x: os.getenv(f'SHOP_{x}')",
        "f = lambda x: os.getenv(f'{x.upper()}_REGION')",
        "def f(x):\n  import os\n  return os.getenv('SHOP_REGION')",
        "def f(x):\n  from os import environ\n  return environ['SHOP_REGION']",
    ],
)
def test_a_variable_counts_however_the_code_spells_its_name(monkeypatch, source):
    f = load(f"import os\n{source}").f
    unset = digest(f)
    monkeypatch.setenv("ANOTHER", "east")
    assert digest(f) == unset
    monkeypatch.setenv("SHOP_REGION", "north")
    assert digest(f) != unset


def test_a_word_that_is_also_a_variables_name_does_not_count_where_names_are_fixed(monkeypatch):
    f = load("import os\nf = lambda x: (os.getenv('SHOP_REGION'), 'ANOTHER')").f
    before = digest(f)
    monkeypatch.setenv("ANOTHER", "east")
    assert digest(f) == before


def test_a_variable_that_the_step_sets_itself_is_no_edit(monkeypatch):
    monkeypatch.setenv("SHOP_STAGE", "new")
    f = load("import os\ndef f(x):\n  os.environ['SHOP_STAGE'] = x\n  return os.getenv('SHOP_STAGE')").f
    before = digest(f)
    assert (f("old"), digest(f)) == ("old", before)


def test_a_key_from_the_environment_does_not_count_under_any_name(monkeypatch):
    found = set()
    for key in ("first-0123", "second-4567"):
        monkeypatch.setenv("SERVICE_TOKEN", key)
        found.add(digest(load("import os\nURL = 'x/' + os.environ['SERVICE_TOKEN']\nf = lambda x: URL").f))
    assert len(found) == 1


def test_a_table_counts_by_its_cells_and_using_it_changes_nothing():
    pytest.importorskip("pandas")
    source = "import pandas\nT = pandas.DataFrame({'a': [1, «2|3»], 'b': ['x', None]})\nT['c'] = 1\n"
    old, again, new = versions(source + "f = lambda x: (T.describe(), T.values, T.loc[0], T.groupby('b').a.sum())")
    again.f(1)
    assert digest(old.f) == digest(again.f) != digest(new.f)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import sqlite3\ndb = sqlite3.connect(':memory:')\nf = lambda x: db.execute(x)", "`db.execute`, an open conn"),
        ("rows = (n for n in 'a')\ndef g(): return list(rows)\nf = lambda x: g()", "it uses `rows`, an iterator"),
        ("data = open(os.devnull)\nf = lambda x: data.read()", "an open file"),
        ("import gzip\ndata = gzip.open(os.devnull, 'rt')\nf = lambda x: data.read()", "an open file"),
        ("data = open(os.devnull, 'a+')\nf = lambda x: data.read()", "an open file"),
        ("import sys\nf = lambda x: sys.modules[x].K", "it uses `sys.modules`, which finds code by a name"),
        ("class A: pass\nf = lambda x: A.__subclasses__()", "`A.__subclasses__`, which finds classes"),
        ("f = lambda x: globals()[x]()", "it uses `globals`, which finds code by a name"),
        ("def f(x):\n  import importlib\n  return importlib.import_module(x)", "which finds code by a name"),
        ("f = [n for n in 'a'], (n for n in 'a')", "it holds an iterator"),
        ("PASSPHRASE = 'correct horse battery'\nf = lambda x: PASSPHRASE", "`PASSPHRASE` that may be a secret"),
        ("SECRET = 'elephant'\nf = lambda x: x == SECRET", "`SECRET` that may be a secret"),
        ("f = lambda x: {'password': 'support'}[x]", "`password` that may be a secret"),
    ],
)
def test_what_cannot_be_read_is_refused_with_a_reason(source, reason):
    with pytest.raises(NoFingerprint, match=re.escape(reason)):
        digest(load(PRELUDE + source).f)


def test_the_users_modules_count_as_they_are_loaded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "shop").mkdir()
    file = tmp_path / "shop" / "rates.py"
    sources = [
        "import shop.rates\nf = lambda x: shop.rates.rate()",
        "def f(x):\n  import shop.rates\n  return shop.rates.rate()",
        "def f(x):\n  import shop.rates as r\n  return r.rate()",
        "def f(x):\n  from shop.rates import OTHER, rate\n  return (lambda: rate())()",
        "def f(x):\n  from shop import rates\n  return getattr(rates, x)",
    ]
    for source in sources:
        found = []
        for rate in (1, 2):
            file.write_text(f"OTHER, RATE = 0, {rate}\ndef rate(): return RATE")
            module = load(source)
            found.append(digest(module.f))
            file.write_text("changed since")
            assert digest(module.f) == found[-1]
            del sys.modules["shop"], sys.modules["shop.rates"]
        assert found[0] != found[1]


@pytest.mark.slow
def test_a_fingerprint_is_the_same_in_another_process_under_another_name_and_in_ipython(tmp_path):
    cases = [EDIT.sub(r"\1", source) for source in (*EDITS.values(), *NOT_EDITS.values(), *LOGS.values())]
    cases.append("S = {'a', 'b', 'c', str, len}\nf = lambda x: (x in {'d', 'e', 'f'}, S, __name__)")
    cells = [
        PRELUDE + "from troupeflow.engine.fingerprints import digest",
        *(f"{it}\nprint(digest(f))" for it in cases),
    ]
    (tmp_path / "moved").mkdir()
    for name in ("flow.py", "moved/other.py"):
        (tmp_path / name).write_text("\n".join(cells))
    notebook = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    """
    outputs = []
    for seed, arguments in enumerate([["flow.py"], ["-c", "import moved.other"], ["-c", textwrap.dedent(notebook)]]):
        env = os.environ | {"PYTHONHASHSEED": str(seed), "IPYTHONDIR": str(tmp_path)}
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout.split())
    assert [case for case, *found in zip(cases, *outputs, strict=True) if len(set(found)) > 1] == []
