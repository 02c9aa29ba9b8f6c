import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Literal

import httpx
import pytest
from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from tests.support.small_model import small_model
from troupeflow.models.call import call_model
from troupeflow.models.names import resolve_model
from troupeflow.models.objects import read_object
from troupeflow.models.settings import with_settings
from troupeflow.state.errors import ModelError, UsageError

pytest.importorskip("xllamacpp")


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setenv("TROUPEFLOW_CONTEXT_WINDOW", "512")
    return with_settings(resolve_model(f"local:{small_model()}"), temperature=0)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match=r"\[local\]"):
        resolve_model("local")


@pytest.mark.parametrize(
    ("name", "words"), [("absent.gguf", "cannot read"), ("", "cannot read"), ("page.gguf", "not a GGUF")]
)
def test_a_path_that_is_no_model_is_refused(name, words, tmp_path):
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(UsageError, match=words):
        resolve_model(f"local:{tmp_path / name}")


@pytest.mark.slow
def test_a_half_downloaded_file_is_refused(tmp_path):
    with small_model().open("rb") as whole:
        (tmp_path / "half.gguf").write_bytes(whole.read(3_000_000))
    with pytest.raises(ModelError, match="could not load"):
        resolve_model(f"local:{tmp_path / 'half.gguf'}")


@pytest.mark.slow
def test_a_hub_model_is_fetched_once_and_a_failed_download_is_one_line(tmp_path):
    weights, asked = small_model().read_bytes(), []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            found = self.path == "/owner/tiny/resolve/main/q8/tiny.gguf"
            self.send_response(200 if found else 404)
            for name, value in {
                "ETag": '"1"',
                "X-Repo-Commit": "a" * 40,
                "Content-Length": found * len(weights),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            return found

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(weights)

    def resolve(name):
        script = (
            "from troupeflow.models.names import resolve_model\n"
            f"try: print(resolve_model({name!r}).model_name)\n"
            "except Exception as error: print(error)"
        )
        hub_settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path)}
        environment = os.environ | hub_settings | {"TROUPEFLOW_CONTEXT_WINDOW": "256", "HF_HUB_DISABLE_XET": "1"}
        return subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
        )

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        first = resolve("local:owner/tiny/q8/tiny.gguf")
        asked.clear()
        again = resolve("local:owner/tiny/q8/tiny.gguf")
        assert (first.stdout, again.stdout, again.stderr, asked) == ("tiny\n", "tiny\n", "", [])
        [line] = resolve("local").stdout.splitlines()
        hub.shutdown()
    assert "could not download Qwen/Qwen3-4B-GGUF" in line and "HTTP 404" in line and "HF_ENDPOINT" in line


@pytest.mark.slow
async def test_the_embedded_model_answers_for_nothing(model):
    tokens = []
    reply = await call_model(model, [HumanMessage("What is the capital of France?")], on_token=tokens.append)
    assert "Paris" in reply.message.text == "".join(tokens)
    assert reply.usage.input_tokens > 10 and reply.usage.output_tokens >= len(tokens) and reply.usage.cost == 0


@pytest.mark.slow
async def test_a_schema_constrains_it_even_when_the_prompt_asks_for_something_else(model):
    class Verdict(BaseModel):
        winner: Literal["甲", "乙"]

    reply = await call_model(model, [HumanMessage("Write a poem.")], schema=Verdict)
    assert read_object(reply.message.text, Verdict).winner in "甲乙"


@pytest.mark.slow
@pytest.mark.parametrize("filler", ["word ", "1 2 3 ", "飞书和钉钉"])
async def test_a_long_prompt_is_clipped_to_its_window(model, filler):
    with pytest.warns(UserWarning, match="clipped"):
        reply = await call_model(model, [HumanMessage(filler * 3000 + "Say hello.")])
    assert 100 < reply.usage.input_tokens < 512


@pytest.mark.slow
def test_its_port_serves_no_one_else(model):
    answer = httpx.post(f"{model.openai_api_base}/chat/completions", json={"messages": []}, trust_env=False)
    assert answer.status_code == 401
