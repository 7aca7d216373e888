"""Bucket URLs, settings from the environment, and what a wrong one is told."""

import base64
import os
import socket
import subprocess
import sys
import time

import pytest

from dfah_protocol.errors import ConfigurationError, StoreError
from dfah_storage import bucket as bucket_module
from dfah_storage import bucket_clients
from dfah_storage.locations import open_store, split_run
from dfah_storage.store import probe
from support.http_stub import http_stub
from support.minio_server import SECRET_KEY


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setitem(bucket_clients._RETRIES, "max_retries", 0)


async def complaints(url):
    """What each kind of request says. None may take the failure for an empty store."""
    store, said = open_store(url), set()
    for request in (store.get, store.keys, store.folders, lambda key: store.create(key, b"")):
        with pytest.raises(StoreError) as raised:
            await request("key")
        said.add(str(raised.value))
    (line,) = said
    assert "\n" not in line and SECRET_KEY not in line
    return line


async def test_a_missing_bucket(bucket):
    assert "has no such bucket; create it" in await complaints("s3://absent/runs")


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
async def test_a_wrong_key(bucket, monkeypatch, variable):
    monkeypatch.setenv(variable, "not-the-key")

    line = await complaints(bucket.url)

    assert "refused access" in line and variable in line and "not-the-key" not in line


async def test_keys_that_end_in_a_newline_work(bucket, monkeypatch):
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(variable, bucket.env[variable] + "\r\n")

    assert await open_store(bucket.url).create("key", b"1")


def test_half_a_key(bucket, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    with pytest.raises(ConfigurationError, match="cannot open s3://dfah .*AWS_SECRET_ACCESS_KEY"):
        open_store(bucket.url)


@pytest.mark.parametrize(("listens", "cause"), [(False, "connection refused"), (True, "timed out")])
async def test_a_dead_endpoint(bucket, monkeypatch, no_retries, listens, cause):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
            monkeypatch.setattr(bucket_module, "_ANSWER_S", 0.05)
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)

        line = await complaints(bucket.url)

    assert f"no answer from {endpoint} ({cause}); check AWS_ENDPOINT_URL" in line


async def test_an_endpoint_with_no_scheme(bucket, minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"127.0.0.1:{minio.port}")

    with pytest.raises(ConfigurationError, match="AWS_ENDPOINT_URL must be a URL"):
        open_store(bucket.url)


async def test_a_folder_marker_is_no_key(bucket, monkeypatch):
    entries = "".join(
        f"<Contents><Key>{key}</Key><Size>{size}</Size>"
        "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        for key, size in [("run/packs/", 0), ("run/packs/0/", 0), ("run/packs/0/a", 1)]
    )
    listing = f"<ListBucketResult>{entries}</ListBucketResult>".encode()
    with http_stub(lambda request: request.answer(200, listing)) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)

        assert await open_store("s3://dfah/run").keys("packs") == ["packs/0/a"]


@pytest.mark.parametrize(
    ("scheme", "variable", "condition"),
    [
        ("gs", "GOOGLE_BASE_URL", ("x-goog-if-generation-match", "0")),
        ("az", "AZURE_STORAGE_ENDPOINT", ("If-None-Match", "*")),
    ],
)
async def test_gcs_and_azure_are_sent_a_conditional_write(monkeypatch, scheme, variable, condition):
    seen = []

    def respond(request):
        seen.append((request.path, request.headers[condition[0]]))
        request.answer(200 if len(seen) == 1 else 412, headers=[("ETag", "1")])

    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "static-token\n")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "account\n")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", base64.encodebytes(b"static-key").decode())
    with http_stub(respond) as endpoint:
        monkeypatch.setenv(variable, endpoint)
        store = open_store(f"{scheme}://runs")

        assert [await store.create("key", b"1") for _ in range(2)] == [True, False]

    assert seen == [("/runs/key", condition[1])] * 2


def test_a_url_is_tidied_and_split_into_store_and_name(bucket):
    store, name = split_run("S3://dfah//team/run-1/")

    assert (store.url, name) == ("s3://dfah/team", "run-1")
    assert split_run("s3://dfah/run")[0].url == "s3://dfah"
    with pytest.raises(ConfigurationError, match="a whole bucket"):
        split_run("s3://dfah")


@pytest.mark.parametrize(
    "url", ["s3://", "s3:///a", "ftp://a/b", "s3://a/../b", "s3://k:hush/@a/b", "az://a/b?sig=hush"]
)
def test_a_url_that_is_no_store_is_refused_without_its_secret(url):
    with pytest.raises(ConfigurationError, match="is not a store") as raised:
        open_store(url)

    assert "hush" not in str(raised.value)


async def test_the_stores_own_settings_go_before_the_agents(bucket, monkeypatch, dead_port, capsys):
    for name, value in {**bucket.env, "AWS_NO_SUCH_SETTING": "1"}.items():
        monkeypatch.setenv(f"DFAH_STORE_{name}", value)
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{dead_port}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"):
        monkeypatch.setenv(name, "of-the-agent")
    before = dict(os.environ)

    assert await open_store(bucket.url).create("key", b"1")

    assert os.environ == before
    assert "DFAH_STORE_AWS_NO_SUCH_SETTING" in capsys.readouterr().err
    monkeypatch.setenv("DFAH_STORE_AWS_SECRET_ACCESS_KEY", "not-the-key")
    assert "check DFAH_STORE_AWS_ACCESS_KEY_ID and" in await complaints(bucket.url)


def test_half_of_the_stores_key_is_not_completed_with_the_agents(bucket, monkeypatch):
    monkeypatch.setenv("DFAH_STORE_AWS_ACCESS_KEY_ID", "own")

    with pytest.raises(ConfigurationError, match="needs both .*DFAH_STORE_AWS_SECRET_ACCESS_KEY"):
        open_store(bucket.url)


@pytest.mark.parametrize(
    ("scheme", "endpoint", "secret", "sent"),
    [
        ("gs", "GOOGLE_BASE_URL", "GOOGLE_BEARER_TOKEN", "Bearer sig=own"),
        ("az", "AZURE_STORAGE_ENDPOINT", "AZURE_STORAGE_SAS_TOKEN", "?sig=own None"),
    ],
)
async def test_gcs_and_azure_have_their_own_settings_too(
    monkeypatch, dead_port, scheme, endpoint, secret, sent
):
    seen = []

    def respond(request):
        seen.append(f"{request.path} {request.headers['Authorization']}")
        request.answer(200, headers=[("ETag", "1")])

    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "of-the-agent")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", base64.b64encode(b"of-the-agent").decode())
    monkeypatch.setenv(endpoint, f"http://127.0.0.1:{dead_port}")
    monkeypatch.setenv("DFAH_STORE_AZURE_STORAGE_ACCOUNT_NAME", "account")
    monkeypatch.setenv(f"DFAH_STORE_{secret}", "sig=own")
    with http_stub(respond) as url:
        monkeypatch.setenv(f"DFAH_STORE_{endpoint}", url)

        assert await open_store(f"{scheme}://runs").create("key", b"1")

    assert len(seen) == 1 and sent in seen[0]


def test_federated_google_credentials_are_named_as_unsupported(monkeypatch, tmp_path, dead_port):
    (tmp_path / "adc.json").write_text('{"type": "external_account"}')
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "adc.json"))
    monkeypatch.setenv("GOOGLE_BASE_URL", f"http://127.0.0.1:{dead_port}")

    with pytest.raises(ConfigurationError, match="`external_account` .* not supported"):
        open_store("gs://runs")


@pytest.mark.slow
async def test_the_probe_passes_where_a_name_takes_one_write_a_second(monkeypatch, no_retries):
    answers, written_at = [], float("-inf")

    def respond(request):
        nonlocal written_at
        if time.monotonic() - written_at < 1:
            status = 429
        elif request.command == "PUT" and answers:
            status = 412
        else:
            status, written_at = 200, time.monotonic()
        answers.append(status)
        request.answer(status, headers=[("ETag", "1")])

    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "static-token")
    with http_stub(respond) as endpoint:
        monkeypatch.setenv("GOOGLE_BASE_URL", endpoint)

        await probe(open_store("gs://runs"), "nonce")

    assert [status for status in answers if status != 429] == [200, 412, 200]


async def test_azure_names_a_missing_container_and_a_wrong_key(azure, monkeypatch):
    assert "has no such bucket" in await complaints("az://absent/runs")
    monkeypatch.setenv("DFAH_STORE_AZURE_STORAGE_ACCOUNT_KEY", base64.b64encode(b"wrong").decode())
    assert "refused access" in await complaints(azure.url)


FORKING_PROGRAM = """
import asyncio, multiprocessing, sys
from dfah_storage import bucket, locations

def read():
    asyncio.run(locations.open_store(sys.argv[1]).get("key"))

read()
bucket._ANSWER_S = 0.2
child = multiprocessing.get_context("fork").Process(target=read)
child.start()
child.join()
"""


def test_a_fork_of_a_process_that_used_a_bucket_is_told_to_spawn(bucket):
    words = [sys.executable, "-c", FORKING_PROGRAM, bucket.url]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, check=True)
    assert 'start it with multiprocessing.get_context("spawn")' in done.stderr
