"""Azurite, Microsoft's emulator of Azure Blob Storage, on a loopback port."""

import base64
import hmac
import os
import secrets
import shutil
import subprocess
from contextlib import closing
from email.utils import formatdate
from http.client import HTTPConnection

import pytest

from support.minio_server import BUCKET, Bucket
from support.ports import free_port
from support.processes import eventually

ACCOUNT, KEY = "dfahtest", b"dfah-test-secret"


def _create_container(port):
    """False while the server is not up. obstore has no such call, so this signs its own."""
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    path = f"/{ACCOUNT}/{BUCKET}"
    lines = ["PUT", *[""] * 11, *map(":".join, headers.items()), f"/{ACCOUNT}{path}"]
    signed = hmac.digest(KEY, "\n".join([*lines, "restype:container"]).encode(), "sha256")
    headers["Authorization"] = f"SharedKey {ACCOUNT}:{base64.b64encode(signed).decode()}"
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        try:
            connection.request("PUT", f"{path}?restype=container", headers=headers)
        except ConnectionRefusedError:
            return False
        response = connection.getresponse()
        assert response.status == 201, response.read()
    return True


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """The variables with which the store reaches it."""
    if shutil.which("azurite-blob") is None:
        pytest.skip("azurite-blob is not on PATH; scripts/install-azurite.sh installs it")
    folder, port, key = tmp_path_factory.mktemp("azurite"), free_port(), base64.b64encode(KEY)
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent"]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]
    settings = {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"{ACCOUNT}:{key.decode()}"}
    with open(folder / "azurite.log", "ab") as log:
        process = subprocess.Popen(command, cwd=folder, env=settings, stdout=log, stderr=log)

    def is_ready():
        assert process.poll() is None, (folder / "azurite.log").read_text()
        return _create_container(port)

    try:
        eventually(is_ready, "azurite")
        yield {
            "DFAH_STORE_AZURE_STORAGE_ENDPOINT": f"http://127.0.0.1:{port}/{ACCOUNT}",
            "DFAH_STORE_AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "DFAH_STORE_AZURE_STORAGE_ACCOUNT_KEY": key.decode(),
        }
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def azure(azurite, monkeypatch):
    """As the fixture `bucket`."""
    for name, value in azurite.items():
        monkeypatch.setenv(name, value)
    return Bucket(f"az://{BUCKET}/{secrets.token_hex(4)}", azurite)
