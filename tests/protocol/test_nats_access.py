"""Getting into a real nats-server, being refused by one, and getting back in."""

import asyncio
from contextlib import suppress

import click
import pytest
from click.testing import CliRunner

from dfah.cli._nats_options import nats_options
from dfah_protocol.errors import ConfigurationError, DFAHError, QueueError
from dfah_protocol.messages import Topic
from dfah_protocol.queue import connection
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from support.nats_credentials import make_certificates, make_operator
from support.nats_server import NatsServer, configured_nats
from support.queues import take, until

pytestmark = pytest.mark.slow

SECRET = "correct-horse"
WRONG = "wrong-battery"


async def passes_a_ticket(*servers, **settings):
    async with open_jetstream(NatsSettings(servers, **settings)) as queue:
        await queue.publish("route", [b"a"])
        return (await take(await queue.subscribe("route"), 1))[0].body == b"a"


async def refusal(*servers, **settings):
    with pytest.raises(DFAHError) as raised:
        await passes_a_ticket(*servers, **settings)
    line = str(raised.value)
    assert "\n" not in line and SECRET not in line and WRONG not in line
    return line


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


async def test_a_token(tmp_path):
    with configured_nats(tmp_path, f'authorization {{token: "{SECRET}"}}') as server:
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            file = saved(tmp_path / "token", f"{SECRET}\r\n", encoding)
            assert await passes_a_ticket(server.url, token_file=file)
        assert await passes_a_ticket(server.url, token=SECRET)
        assert "refused the credentials" in await refusal(server.url, token=WRONG)
        assert "refused the credentials" in await refusal(server.url)


async def test_a_user_and_password(tmp_path):
    with configured_nats(tmp_path, f'authorization {{user: me, password: "{SECRET}"}}') as server:
        file = saved(tmp_path / "password", f"{SECRET}\n")
        assert await passes_a_ticket(server.url, user="me", password_file=file)
        assert await passes_a_ticket(server.url.replace("//", f"//me:{SECRET}@"))
        assert "refused the cred" in await refusal(server.url, user="me", password=WRONG)
        assert "refused the cred" in await refusal(server.url.replace("//", f"//me:{WRONG}@"))


async def test_a_creds_file(tmp_path):
    configuration, creds = make_operator()
    file = tmp_path / "user.creds"
    with configured_nats(tmp_path, configuration) as server:
        for text in (creds, creds.replace("\n", "\r\n")):
            assert await passes_a_ticket(server.url, creds=saved(file, text))
        assert "refused the" in await refusal(server.url, creds=saved(file, make_operator()[1]))
        assert "not a NATS creds file" in await refusal(server.url, creds=saved(file, SECRET))


async def test_tls_with_a_client_certificate(tmp_path, nats_server, caplog):
    make_certificates(tmp_path)
    ca, cert, key = (tmp_path / name for name in ("ca.pem", "client.pem", "client.key"))
    files = f'cert_file: "{tmp_path}/server.pem", key_file: "{tmp_path}/server.key"'
    with configured_nats(tmp_path, f'tls {{{files}, ca_file: "{ca}", verify: true}}') as server:
        assert await passes_a_ticket(server.url.replace("nats:", "tls:"), ca=ca, cert=cert, key=key)
        assert "check --nats-ca" in await refusal(server.url, cert=cert, key=key)
        assert "check --nats-cert" in await refusal(server.url, ca=ca)
    assert "eof_received" not in caplog.text
    assert "does not offer TLS" in await refusal(nats_server.url, ca=ca)
    assert "give a PEM file" in await refusal(nats_server.url, ca=key)
    assert "unencrypted key" in await refusal(nats_server.url, cert=cert)


async def test_settings_that_cannot_work_are_named(tmp_path, nats_server):
    url = nats_server.url
    assert "No such file" in await refusal(url, token_file=tmp_path / "absent")
    assert "it is empty" in await refusal(url, token_file=saved(tmp_path / "blank", "\n"))
    assert "64 KiB" in await refusal(url, creds=saved(tmp_path / "big", "x" * 70_000))
    assert "go together" in await refusal(url, user="me")
    assert "keep one" in await refusal(url, token=SECRET, user="me", password=SECRET)
    assert "--nats-cert too" in await refusal(url, key=tmp_path)
    with pytest.raises(ConfigurationError, match="^URL 2 of --nats is not"):
        NatsSettings((url, f"nats://me:{SECRET}")).addresses()


async def test_one_live_server_among_several_is_enough(tmp_path, nats_server, monkeypatch):
    dead = NatsServer(tmp_path, jetstream=False)
    dead.start()
    assert "start nats-server with -js" in await refusal(dead.url)
    dead.stop()

    assert await passes_a_ticket(dead.url, nats_server.url, dead.url)
    monkeypatch.setattr(connection, "_CONNECT_S", 0.1)
    monkeypatch.setattr(connection, "_CONNECT_TO_ONE_S", 0.1)
    assert f"cannot reach NATS at {dead.url}" in await refusal(dead.url, token=SECRET)


@pytest.mark.parametrize("has_stream", [False, True])
async def test_replicas_need_a_cluster(nats_server, has_stream):
    if has_stream:
        assert await passes_a_ticket(nats_server.url)
    async with open_jetstream(NatsSettings((nats_server.url,), replicas=3)) as queue:
        with pytest.raises(QueueError, match="check --nats-replicas"):
            await queue.prepare_stream()


async def works_again(queue, subscription, heard):
    async def is_heard():
        await queue.broadcast(Topic.WAKE, b"back")
        return heard

    async def is_published():
        with suppress(QueueError):
            await queue.backlog("route")
            await queue.publish("route", [b"a"])
            return True

    await until(is_heard)
    await until(is_published)
    return (await take(subscription, 1))[0].body == b"a"


@pytest.mark.parametrize("trouble", ["server error", "wipe", "new token"])
async def test_listeners_and_subscribers_come_back_after(tmp_path, monkeypatch, capsys, trouble):
    monkeypatch.setattr(connection, "_WATCH_S", 0.1)
    token, heard = saved(tmp_path / "token", SECRET), []
    with configured_nats(tmp_path, f'authorization {{token: "{SECRET}"}}') as server:
        async with open_jetstream(NatsSettings((server.url,), token_file=token)) as queue:
            await queue.listen(Topic.WAKE, heard.append)
            subscription = await queue.subscribe("route")
            await queue.backlog("route")
            first = queue.connection.client

            if trouble == "server error":
                # The client's check of the size leaves out headers, so the server objects.
                await first.publish("big", bytes(first.max_payload), headers={"a": "b"})
                await until(lambda: asyncio.sleep(0, first.is_closed))
            elif trouble == "wipe":
                server.wipe()
            else:
                saved(tmp_path / "nats.conf", f'authorization {{token: "{WRONG}"}}')
                saved(token, WRONG)
                server.wipe()

            assert await works_again(queue, subscription, heard)
    logged = capsys.readouterr().err
    assert SECRET not in logged and WRONG not in logged


def test_every_option_also_comes_from_a_variable(tmp_path):
    seen = []

    @click.command()
    @nats_options(stream=True)
    def command(nats):
        seen.append(nats)

    files = {
        name: tmp_path / name
        for name in ["token_file", "password_file", "creds", "ca", "cert", "key"]
    }
    values = files | {"user": "me", "domain": "hub", "replicas": 3, "ack_wait_s": 1.5}
    secrets = {"DFAH_NATS_TOKEN": SECRET, "DFAH_NATS_PASSWORD": WRONG}
    variables = {f"DFAH_NATS_{name.upper()}": str(value) for name, value in values.items()}
    flags = [f"--nats-{name.replace('_', '-')}={value}" for name, value in values.items()]

    CliRunner().invoke(command, env={"DFAH_NATS": "nats://a, nats://b", **variables, **secrets})
    CliRunner().invoke(command, ["--nats", "nats://a,nats://b", *flags], env=secrets)

    expected = NatsSettings(("nats://a", "nats://b"), token=SECRET, password=WRONG, **values)
    assert seen == [expected, expected]
    assert SECRET not in repr(expected) and WRONG not in repr(expected)
