import pytest

from tests.support.serving import serving
from tests.support.steps import noted
from troupeflow import UsageError
from troupeflow.serving import create_app
from troupeflow.serving.markdown import safe_html

TOKEN = "a-token-for-the-test"


@pytest.fixture
def app(tmp_path):
    return lambda **options: create_app(noted("a", []), checkpointer=tmp_path / "runs.db", **options)


def test_a_token_guards_every_route_and_the_socket(app, tmp_path):
    with serving(app(token=TOKEN)) as client:
        right = {"Authorization": f"Bearer {TOKEN}"}
        run_id = client.post("/runs", json={"task": "x"}, headers=right).json()["id"]
        paths = [
            "/",
            "/runs",
            "/static/page.js",
            *(f"/{name}?run_id={run_id}" for name in ("panels", "conversation")),
            "/nowhere",
        ]
        paths += [f"/runs/{run_id}{end}" for end in ("", "/report", "/resume", "/step", "/pause", "/cancel", "/fork")]
        for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}:
            assert {
                client.request(how, path, headers=headers).status_code for path in paths for how in ("GET", "POST")
            } == {401}
            with pytest.raises(Exception, match="HTTP 401"):
                client.events(run_id, additional_headers=headers)
        assert client.events(run_id, additional_headers=right)[-1]["value"] == "a(x)"
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file())


@pytest.mark.parametrize("token", ["", "short", "口令口令口令口令口令"])
def test_a_token_that_cannot_guard_is_refused(app, token):
    with pytest.raises(UsageError, match="token"):
        app(token=token)


def test_requests_over_the_rate_are_refused_and_do_nothing(app, clock):
    with serving(app(max_rate=4)) as client:
        run_id = client.begin(start=False)
        assert [client.get("/runs").status_code for _ in range(4)] == [200, 200, 200, 429]
        refused = client.post("/runs", json={"task": "y"})
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert "limit of 4 requests a second" in refused.text and "--max-rate" in refused.text
        with pytest.raises(Exception, match="HTTP 429"):
            client.events(run_id)
        clock.now += 0.25
        assert [run["id"] for run in client.get("/runs").json()["runs"]] == [run_id]
        assert client.get("/runs").status_code == 429
        clock.now += 3600
        assert [client.get("/runs").status_code for _ in range(5)] == [200, 200, 200, 200, 429]


def test_strangers_and_the_pages_files_do_not_use_up_the_rate(app, clock):
    with serving(app(token=TOKEN, max_rate=1)) as client:
        assert {client.get("/runs").status_code, client.post("/", data={"token": "wrong"}).status_code} == {401}
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        paths = ["/", "/static/page.js", "/runs", "/runs", "/", "/static/page.js"]
        assert [client.get(path).status_code for path in paths] == [200, 200, 200, 429, 200, 200]


@pytest.mark.parametrize("rate", [0, 2.5, "many"])
def test_a_rate_that_is_no_count_is_refused(app, rate):
    with pytest.raises(UsageError, match="max_rate"):
        app(max_rate=rate)


def test_foreign_hosts_and_origins_are_refused(app):
    with serving(app(hosts=["Agents.example"])) as client:
        run_id, own = client.begin(), client.url
        for headers, status in [
            ({"Origin": own}, 200),
            ({"Host": "localhost:1234"}, 200),
            ({"Host": "[::1]:1234"}, 200),
            ({"Host": "agents.example", "Origin": "https://agents.example"}, 200),
            ({"Host": "other.example"}, 403),
            ({"Host": "localhost.other.example"}, 403),
            ({"Host": "["}, 403),
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            assert client.get("/runs", headers=headers).status_code == status, headers
        with pytest.raises(Exception, match="HTTP 403"):
            client.events(run_id, origin="http://other.example")


@pytest.mark.parametrize(("token", "status"), [(None, 403), (False, 200)])
def test_with_no_token_it_answers_on_loopback_only_unless_its_host_guards_it(app, token, status):
    from fastapi.testclient import TestClient

    # In process: the address is only what the app is told that it listens on.
    with TestClient(app(token=token), base_url="http://192.0.2.1") as client:
        assert client.get("/runs").status_code == status


@pytest.mark.parametrize(
    "markdown",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "![pixel](https://other.example/p.png) ![pixel][r]\n\n[r]: //other.example/p.png",
        "[click](javascript:alert(1)) [click](data:text/html,x) [click](runs/1/cancel)",
        "<style>@import 'x'</style> <svg><image href='x'/></svg> <iframe src=x>",
    ],
)
def test_markdown_runs_nothing_and_loads_nothing(markdown):
    from xml.etree import ElementTree

    elements = list(ElementTree.fromstring(f"<p>{safe_html(markdown)}</p>").iter())
    assert {element.tag for element in elements} <= {"p", "a"}
    assert all(element.get("href", "https:").startswith("https:") for element in elements)
