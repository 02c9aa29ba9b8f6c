import json
import signal

import pytest

from tests.support.serving import GATED_FLOW, command, eventually, notes


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_restarted_server_resumes_what_was_running_or_queued_and_nothing_else(tmp_path, stop):
    with command(tmp_path, "serve", GATED_FLOW, "--max-running", 1) as server:
        client = server.client
        stepped = client.begin("stepped", start=False)
        client.post(f"/runs/{stepped}/step").raise_for_status()
        running, queued = client.begin("running"), client.begin("queued")
        with client.socket(running) as socket:
            seen = [json.loads(socket.recv(20)) for _ in range(4)]
            eventually(lambda: len(notes(tmp_path)) == 3)
            server.send_signal(stop)
            server.wait(20)
        assert "Traceback" not in server.said()
    (tmp_path / "go").touch()
    with command(tmp_path, "serve", GATED_FLOW) as server:
        client = server.client
        seen += client.events(running, "after=4")
        assert seen == client.events(running) and seen[-1]["value"] == "c(b(a(running)))"
        assert client.wait(queued)["output"] == "c(b(a(queued)))" and client.run(stepped)["status"] == "paused"
    assert [step for task, step, _ in notes(tmp_path) if task == "running"] == ["a", "b", "b", "c"]
