"""A real MinIO on a loopback port, and fixtures that give a test a bucket in it."""

import os
import secrets
import shutil
import subprocess
import urllib.request
from typing import NamedTuple

import pytest

from support.ports import free_port
from support.processes import eventually

ACCESS_KEY = "dfah-test-key"
SECRET_KEY = "dfah-test-secret"
BUCKET = "dfah"
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def bucket_environment(endpoint):
    """Always with keys: a client that has none asks the cloud's metadata address."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
    }


class MinioServer:
    """It holds one bucket, BUCKET. `prefix` is a command to run it under."""

    def __init__(self, folder, host="127.0.0.1", prefix=()):
        self.folder = folder
        self.host = host
        self.prefix = prefix
        self.port = None
        self.process = None

    @property
    def endpoint(self):
        return f"http://{self.host}:{self.port}"

    @property
    def env(self):
        return bucket_environment(self.endpoint)

    def start(self):
        """Start it, on the same port and with the same data as before if it ran before."""
        self.port = self.port or free_port()
        (self.folder / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
        command = [*self.prefix, "minio", "server", self.folder / "data", "--quiet"]
        command += ["--certs-dir", self.folder / "certs", "--address", f"{self.host}:{self.port}"]
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        with open(self.folder / "minio.log", "ab") as log:
            self.process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
        eventually(self._is_ready, "minio")

    def _is_ready(self):
        assert self.process.poll() is None, (self.folder / "minio.log").read_text()
        try:
            with _NO_PROXY.open(f"{self.endpoint}/minio/health/cluster", timeout=5):
                return True
        except OSError:
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()


class Bucket(NamedTuple):
    """An empty store, and the variables with which a process reaches it."""

    url: str
    env: dict[str, str]


def started_minio(folder):
    if shutil.which("minio") is None:
        pytest.skip("minio is not on PATH; scripts/install-minio.sh installs it")
    server = MinioServer(folder)
    server.start()
    return server


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """Shared by all tests. One that stops the server starts its own, with `started_minio`."""
    server = started_minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


@pytest.fixture
def bucket(minio, monkeypatch):
    """Its variables are also set in this process, and so in every process that a test starts."""
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    return Bucket(f"s3://{BUCKET}/{secrets.token_hex(4)}", minio.env)
