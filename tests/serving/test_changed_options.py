"""A server that restarts with other options ignores no answer, and continues no run of another shape."""

import pytest

from tests.support.serving import serving
from tests.views.flows import function, repaired
from troupeflow import Run, Sequential
from troupeflow.journal.background import blocking
from troupeflow.serving import create_app

FLOWS = {
    "before": lambda approve: Sequential([function("pay", approve=approve)]),
    "plan": lambda approve: Sequential([repaired()], approve=approve),
}


def answer(client, run_id, action):
    return client.post(f"/runs/{run_id}/resume", json={"answers": {"q1": {"action": action}}})


@pytest.mark.parametrize("kind", FLOWS)
def test_a_rejection_counts_though_the_workflow_no_longer_asks(kind, tmp_path):
    with serving(create_app(FLOWS[kind](kind), checkpointer=tmp_path / "runs.db")) as client:
        client.wait(run_id := client.begin(), "paused")
    with serving(create_app(FLOWS[kind](None), checkpointer=tmp_path / "runs.db")) as client:
        assert answer(client, run_id, "reject").status_code == 200
        client.wait(run_id, "failed" if kind == "before" else "done")
        steps = list(client.run(run_id)["workspace"])
        assert steps == [] if kind == "before" else any(path.endswith("@plan#2") for path in steps)


@pytest.mark.parametrize(("verify", "status"), [(False, 201), (True, 409)])
def test_a_run_made_without_verify_is_only_shown_by_a_server_that_verifies(verify, status, tmp_path):
    def served(**recipe):
        app = create_app(Sequential([function("a")]), checkpointer=tmp_path / "runs.db")
        app.state.recipe = {"mode": "plan", **recipe}
        return serving(app)

    with served() as client:
        client.wait(run_id := client.begin())
    with served(verify=verify) as client:
        assert client.run(run_id)["status"] == "done"
        assert client.post(f"/runs/{run_id}/fork").status_code == status


@pytest.mark.slow
def test_a_run_is_served_however_the_command_line_spelt_its_workflow(tmp_path):
    app = create_app(flow := Sequential([function("a")]), checkpointer=tmp_path / "runs.db")
    app.state.recipe = {"directory": "/project", "flow": "team/app.py:flow"}
    same = ["team/app.py", "./team/app.py:flow", "/project/team/app.py：flow", "team.app:flow"]
    for number, reference in enumerate([*same, "app.py:flow", "team/app.py:other"]):
        recipe = app.state.recipe | {"flow": reference}
        blocking(Run.create(flow, reference, checkpointer=tmp_path / "runs.db", run_id=f"r{number}", recipe=recipe))
    with serving(app) as client:
        assert [run["task"] for run in client.get("/runs").json()["runs"]] == same[::-1]


@pytest.mark.slow
def test_a_run_of_a_file_named_by_its_whole_path_is_served_from_any_folder(tmp_path):
    app = create_app(flow := Sequential([function("a")]), checkpointer=tmp_path / "runs.db")
    app.state.recipe = {"directory": "/project", "flow": "/project/app.py:flow"}
    recipe = app.state.recipe | {"directory": "/elsewhere"}
    blocking(Run.create(flow, "go", checkpointer=tmp_path / "runs.db", run_id="r", recipe=recipe))
    with serving(app) as client:
        assert [run["id"] for run in client.get("/runs").json()["runs"]] == ["r"]
