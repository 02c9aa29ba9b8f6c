import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def embedded(monkeypatch):
    """The texts that a server of OpenAI's embeddings is sent. It knows bees in two languages."""
    texts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            given = [given] if isinstance(given, str) else given
            texts.extend(given)
            vectors = [[1.0, 0.0] if "Bees" in text or "蜜蜂" in text else [0.0, 1.0] for text in given]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": [{"embedding": vector} for vector in vectors]}).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name in "OPENAI_BASE_URL", "OPENAI_API_BASE":
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test-key")
        yield texts
        server.shutdown()


def test_a_folder_is_searched_by_meaning_and_embedded_once(troupeflow, embedded, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/z.md").write_text("Bees make honey.")
    (tmp_path / "docs/a.md").write_text("Owls hunt at night.")
    for _ in range(2):
        report = troupeflow("run", "蜜蜂做什么？", "--docs", "docs", "--embeddings", "openai:small").stdout
        assert "- Bees make honey. [1]" in report
    assert embedded.count("Bees make honey.") == 1


def test_embeddings_need_a_folder_and_a_known_name(troupeflow, tmp_path):
    assert "Add --docs" in troupeflow("run", "Why?", "--web", "--embeddings", "openai:small", code=2).stderr
    assert "'nobody:x'" in troupeflow("run", "Why?", "--docs", tmp_path, "--embeddings", "nobody:x", code=2).stderr
