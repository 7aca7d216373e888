import atexit
import gc
import os
import signal
import socket

import pytest
from hypothesis import settings

from dfah._tuning import collect_less_often
from support.azurite_server import azure, azurite  # noqa: F401 (fixtures)
from support.fixtures import *  # noqa: F403
from support.fleet import Fleet
from support.minio_server import bucket, minio  # noqa: F401 (fixtures)
from support.nats_server import NatsServer
from support.processes import STARTUP, TESTS
from support.user_modules import forget_modules_of_the_test  # noqa: F401

# The frameworks that the tests import are large, and the collector would walk them again and again.
collect_less_often()
atexit.register(gc.freeze)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.getenv("PYTHONPATH")]))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A developer's own settings must never point a test at a real broker, bucket or collector.
for _name in list(os.environ):
    if _name.startswith(("DFAH_", "OTEL_", "AWS_", "AZURE_", "GOOGLE_", "OPENAI_")):
        del os.environ[_name]
# This run has read it already, and it would also change the pytest runs that tests start.
os.environ.pop("PYTEST_ADDOPTS", None)

# A child inherits an ignored signal, as under nohup or `&`, but not a handler that does nothing.
for _number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(_number) is signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


@pytest.fixture
def nats_server(tmp_path_factory):
    server = NatsServer(tmp_path_factory.mktemp("nats"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def fleet(nats_server, tmp_path):
    with Fleet(tmp_path, nats_server.url, str(tmp_path / "store")) as running:
        yield running


@pytest.fixture
def dead_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def nats_url(nats_server):
    return nats_server.url


_SERVERS = {"nats_server", "minio", "bucket", "azure", "jetstream"}


def pytest_collection_finish():
    gc.freeze()


def _slow_tests_first(items, workers):
    """Each worker gets an equal stretch of the list. One that ends with long tests ends alone."""
    shares, others, files = [[] for _ in range(workers)], [], {}
    for item in items:
        if item.get_closest_marker("slow"):
            shares[files.setdefault(item.path, len(files) % workers)].append(item)
        else:
            others.append(item)
    for share in shares:
        room = max(0, len(items) // workers - len(share))
        share += others[:room]
        del others[:room]
    return [item for share in shares for item in share] + others


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        parameters = item.callspec.id.split("-") if hasattr(item, "callspec") else ()
        if TESTS / "system" in item.path.parents or _SERVERS & {*item.fixturenames, *parameters}:
            item.add_marker(pytest.mark.slow)
    if workers := getattr(config, "workerinput", {}).get("workercount"):
        items[:] = _slow_tests_first(items, workers)
