"""Who may read and change what through a console."""

import re
import time
from urllib.parse import urlencode

import pytest
from click.testing import CliRunner

from dfah._console.access import session_for
from dfah._console.app import build_app
from dfah._console.settings import ConsoleSettings
from dfah.cli import cli
from dfah_storage.memory import MemoryStore
from support.consoles import READ_TOKEN, TOKEN, console_in_thread
from support.tabled import run_table

CANCEL = "/api/runs/done/cancel"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    for run in (folder / "runs/done", folder / "outside"):
        run_table(run, {"case": [("yes", "a")] * 2})
    return folder / "runs"


@pytest.fixture(scope="module")
def locked(store):
    hosts = frozenset(["dfah.test"])
    with console_in_thread(store, token=TOKEN, read_token=READ_TOKEN, hosts=hosts) as served:
        yield served


@pytest.fixture(scope="module")
def unlocked(store):
    with console_in_thread(store) as served:
        yield served


def sign_in(served, token, destination="/", **headers):
    return served.post(
        "/sign-in", urlencode({"token": token, "destination": destination}), **headers
    )


def session(served, token):
    return sign_in(served, token).headers["Set-Cookie"].partition(";")[0]


def test_every_route_but_the_probes_needs_a_token(locked):
    routes = build_app(MemoryStore(), ConsoleSettings()).routes
    paths = {re.sub(r"\{.*?\}", "done", route.path) for route in routes} | {"/no/such/page"}

    opened = {path for path in paths if locked.get(path).status != 401}
    changing = {path for path in paths if locked.post(path).status != 401}

    assert {"/metrics", "/api/openapi.json", CANCEL} < paths
    assert opened == changing == {"/healthz", "/readyz", "/sign-out"}
    assert locked.get("/readyz", Host="any.test").status == 200


@pytest.mark.parametrize("token", ["", "wrong", TOKEN[:-1], TOKEN + "0", "é"])
def test_a_wrong_token_is_refused(locked, token):
    answer = locked.get("/api/runs", token=token)

    assert answer.refusal == (401, "unauthorized")
    assert answer.headers["WWW-Authenticate"] == "Bearer"
    assert "Set-Cookie" not in sign_in(locked, token).headers


def test_the_second_token_only_reads(locked):
    cookie = session(locked, READ_TOKEN)

    assert locked.get("/api/runs/done/report", token=READ_TOKEN).status == 200
    assert locked.get("/api/runs", Cookie=cookie).status == 200
    for path in ("/api/runs", CANCEL, "/api/runs/done/resume"):
        assert locked.post(path, token=READ_TOKEN).refusal == (403, "read_only")
        assert locked.post(path, Cookie=cookie).refusal == (403, "read_only")
    assert locked.post(CANCEL, token=TOKEN).status == 200
    assert locked.post(CANCEL, Cookie=session(locked, TOKEN)).status == 200


def test_a_console_with_only_the_second_token_changes_nothing(store):
    with console_in_thread(store, read_token=READ_TOKEN) as served:
        assert served.get("/api/runs").status == 401
        assert served.post(CANCEL, token=READ_TOKEN).refusal == (403, "read_only")


def test_a_session_holds_no_token_and_ends(locked):
    cookie = sign_in(locked, TOKEN).headers["Set-Cookie"]
    name, now = cookie.partition("=")[0], int(time.time())
    proof = session_for(TOKEN, now - 1).partition(".")[2]

    assert TOKEN not in cookie and "HttpOnly" in cookie and "Secure" not in cookie
    assert (
        "Secure"
        in sign_in(locked, TOKEN, Origin=f"https://127.0.0.1:{locked.port}").headers["Set-Cookie"]
    )
    for stale in (f"{now - 1}.{proof}", f"{now + 60}.{proof}", session_for("old", now + 60), TOKEN):
        assert locked.get("/api/runs", Cookie=f"{name}={stale}").status == 401


@pytest.mark.parametrize(
    "given", ["//other.test", "/\\other.test", "/\t/other.test", "https://other.test"]
)
def test_signing_in_leads_nowhere_else(locked, given):
    assert sign_in(locked, TOKEN, given).headers["Location"] == "/"
    assert sign_in(locked, TOKEN, "/runs/a%20b?q=1").headers["Location"] == "/runs/a%20b?q=1"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
)
def test_another_site_changes_nothing(locked, unlocked, headers):
    cookie = session(locked, TOKEN)

    assert unlocked.post(CANCEL, **headers).refusal == (403, "cross_site")
    assert locked.post(CANCEL, Cookie=cookie, **headers).refusal == (403, "cross_site")
    assert sign_in(locked, TOKEN, **headers).status == 403
    assert unlocked.post(CANCEL, Origin=unlocked.url).status == 200
    assert "Access-Control-Allow-Origin" not in unlocked.get("/api/runs", **headers).headers


@pytest.mark.parametrize(
    "host", ["other.test", "127.0.0.1.other.test:80", "localhost@x", "x/api/", ""]
)
def test_a_foreign_host_gets_nothing(locked, unlocked, host):
    assert unlocked.get("/api/runs", Host=host).refusal == (403, "foreign_host")
    assert locked.post(CANCEL, token=TOKEN, Host=host).refusal == (403, "foreign_host")


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:80", "192.0.2.7", "DFAH.test.:443"])
def test_its_own_names_and_any_address_will_do(locked, host):
    assert locked.get("/api/runs", token=TOKEN, Host=host).status == 200


@pytest.mark.parametrize(
    "name", ["..%2Foutside", "%2E%2E", "..%5Coutside", "done%00", "%FF", "x" * 300, "é" * 200]
)
def test_a_name_never_leaves_the_store(unlocked, name):
    for path in (f"/api/runs/{name}", f"/api/runs/{name}/report"):
        assert unlocked.get(path.replace("é", "%C3%A9")).status == 404


def test_no_answer_is_framed_sniffed_or_cached(locked):
    for answer in (locked.get("/", Accept="text/html"), locked.get("/api/runs", token=TOKEN)):
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        assert answer.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["--listen", "0.0.0.0:0"], {}, "needs a token: set DFAH_CONSOLE_TOKEN"),
        (["--token-file", "missing"], {}, "cannot read missing"),
        ([], {"DFAH_CONSOLE_TOKEN": ""}, "must hold one secret"),
        ([], {"DFAH_CONSOLE_TOKEN": "geheimnis-ü"}, "must be printable ASCII"),
        ([], {"DFAH_CONSOLE_TOKEN": TOKEN, "DFAH_CONSOLE_READ_TOKEN": TOKEN}, "must differ"),
        (["--allow-host", "https://dfah.test"], {}, "is not a bare name"),
    ],
)
def test_an_unsafe_console_does_not_start(arguments, env, message, store, monkeypatch):
    monkeypatch.setattr("dfah_protocol.log.log.as_json", False)
    given = ["console", "--store", str(store), "--listen", "127.0.0.1:0", *arguments]

    done = CliRunner().invoke(cli, given, env=env)

    assert done.exit_code in (1, 2) and message in done.output
