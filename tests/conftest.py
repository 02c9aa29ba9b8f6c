import gc
import os
import signal
import uuid
import zlib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from troupeflow.engine import backoff
from troupeflow.models import learned

SHARED_DATA = Path(os.environ.get("TROUPEFLOW_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="run every case of the tables that are marked `sampled`")


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would every process that the tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in () if config.getoption("all_cases") else items:
        if item.get_closest_marker("sampled") and zlib.crc32(item.name.encode()) % 3:
            item.add_marker(pytest.mark.slow)
    if "slow" in config.getoption("markexpr"):
        return
    for item in items:
        if item.get_closest_marker("slow"):
            needs = " and needs Temporal and PostgreSQL servers" if "temporal_address" in item.fixturenames else ""
            item.add_marker(pytest.mark.skip(f"is slow{needs}: `pytest -m slow` runs it, as .ci/run does"))


def pytest_collection_finish():
    """Each full collection would go through all that is imported."""
    gc.freeze()


@pytest.fixture(autouse=True)
def no_real_services(monkeypatch, tmp_path_factory):
    """A developer's own keys, model and search index stay out of every test."""
    for name in list(os.environ):
        is_setting = name.startswith("TROUPEFLOW_") and not name.startswith("TROUPEFLOW_TEST_")
        if is_setting or name.endswith(("_API_KEY", "_BASE_URL", "_API_BASE", "_TRACING", "_TRACING_V2")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TROUPEFLOW_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch, request):
    """Each SDK's client would take 30 ms to read them. Only slow tests download anything."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", str(Path(__file__).parent))


@pytest.fixture(autouse=True)
def nothing_learned_of_models():
    """Loopback servers reuse ports."""
    learned._by_address.clear()


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT_FOR_A_SERVICE", 0.002)
    monkeypatch.setattr(backoff, "FIRST_WAIT", 0.002)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return SHARED_DATA


def server_address(variable, server):
    if address := os.environ.get(variable):
        return address
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must start {server} and set {variable}")
    pytest.skip(f"needs {server}: set {variable}, as .ci/run does")


@pytest.fixture
def postgres_url():
    """A database of this test's own."""
    server = server_address("TROUPEFLOW_TEST_POSTGRES", "a PostgreSQL server")
    psycopg = pytest.importorskip("psycopg")
    name = f"troupeflow_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def temporal_address():
    return server_address("TROUPEFLOW_TEST_TEMPORAL", "a Temporal server")


@pytest.fixture(params=["sqlite", "postgres"])
def checkpointer(request, tmp_path):
    return str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")
