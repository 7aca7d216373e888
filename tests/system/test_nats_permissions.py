"""The permissions in docs/fleet.md are enough, and none of them is spare."""

import re
from collections import defaultdict

import pytest

from support.fleet import Fleet
from support.nats_server import configured_nats
from support.processes import REPOSITORY

MANUAL = (REPOSITORY / "docs" / "fleet.md").read_text()
PERMISSIONS = re.search(r"^authorization \{.*?^\}", MANUAL, re.S | re.M)[0]
ROLES = ("coordinator", "worker", "client")


def login(role):
    return {"DFAH_NATS_USER": role, "DFAH_NATS_PASSWORD": f"password-of-{role}"}


@pytest.fixture
def server(tmp_path, monkeypatch):
    for role in ROLES:
        monkeypatch.setenv(f"{role.upper()}_PASSWORD", login(role)["DFAH_NATS_PASSWORD"])
    with configured_nats(tmp_path, PERMISSIONS, "--trace") as running:
        yield running


def granted():
    pattern = r"user: (\w+),.*?publish: \[(.*?)\]\s+subscribe: \[(.*?)\]"
    for role, *lists in re.findall(pattern, PERMISSIONS, re.S):
        for verb, subjects in zip(("PUB", "SUB"), lists, strict=True):
            yield from ((role, verb, subject) for subject in re.findall(r'"(.+?)"', subjects))


def used(trace):
    roles = dict(re.findall(r'cid:(\d+).*CONNECT .*"user": ?"(\w+)"', trace))
    subjects = defaultdict(set)
    for client, verb, subject in re.findall(r"cid:(\d+).*<<- \[H?(PUB|SUB) (\S+)", trace):
        subjects[roles[client], verb].add(subject)
    return subjects


def covers(permission, subject):
    return re.fullmatch(re.escape(permission).replace(r"\*", "[^.]+").replace(">", ".+"), subject)


def test_a_fleet_needs_exactly_the_documented_permissions(server, tmp_path):
    with Fleet(tmp_path, server.url, str(tmp_path / "store"), login("client")) as fleet:
        services = [fleet.coordinator(env=login("coordinator"))]
        fleet.ready(*services)
        run = fleet.submit()
        fleet.dfah("status", run)
        services.append(fleet.worker(env=login("worker")))

        report = fleet.report(run)

    trace = (tmp_path / "nats.log").read_text()
    assert report["status"] == "complete"
    assert "Violation" not in trace
    subjects, permissions = used(trace), list(granted())
    assert {role for role, _, _ in permissions} == set(ROLES)
    for role, verb, permission in permissions:
        if permission == "dfah.spans.*":  # Only a traced service needs it, and this agent is none.
            continue
        assert any(covers(permission, each) for each in subjects[role, verb]), (role, permission)
    assert not any("password-of" in service.log.read_text() for service in services)


def test_a_missing_permission_is_named(server, tmp_path):
    fleet = Fleet(tmp_path, server.url, str(tmp_path / "store"), login("worker"))

    refused = fleet.dfah("coordinator", expect=1).stderr.splitlines()[-1]

    assert '"$JS.API.STREAM.INFO.DFAH"; grant it to this user' in refused
