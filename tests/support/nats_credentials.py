"""Throwaway certificates and JWTs for a nats-server."""

import base64
import json
import os
import subprocess

import nkeys


def make_certificates(folder):
    """Writes ca, server and client, each as NAME.pem and NAME.key."""
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for name, extra in {
        "ca": ["-addext", "keyUsage=keyCertSign"],
        "server": [*signed, "-addext", "subjectAltName=IP:127.0.0.1"],
        "client": signed,
    }.items():
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run([*command.split(), *extra], cwd=folder, check=True, capture_output=True)


def _key(kind):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind))


def _base64(value):
    return base64.urlsafe_b64encode(value).rstrip(b"=")


def _jwt(issuer, subject, kind, **details):
    limits = {"subs": -1, "data": -1, "payload": -1}
    if kind == "account":
        details = {"limits": limits | {"conn": -1, "wildcards": True} | details}
    claims = {
        "iss": issuer.public_key.decode(),
        "sub": subject.public_key.decode(),
        "iat": 1,
        "nats": {"type": kind, "version": 2, **(limits if kind == "user" else details)},
    }
    parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, claims)
    signed = b".".join(_base64(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + _base64(issuer.sign(signed))).decode()


def make_operator():
    """A server's configuration, and the text of a creds file that it accepts."""
    operator, user = _key(nkeys.PREFIX_BYTE_OPERATOR), _key(nkeys.PREFIX_BYTE_USER)
    system, account = _key(nkeys.PREFIX_BYTE_ACCOUNT), _key(nkeys.PREFIX_BYTE_ACCOUNT)
    jetstream = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)
    configuration = f"""
        operator: "{_jwt(operator, operator, "operator")}"
        system_account: {system.public_key.decode()}
        resolver: MEMORY
        resolver_preload: {{
            {system.public_key.decode()}: "{_jwt(operator, system, "account")}"
            {account.public_key.decode()}: "{_jwt(operator, account, "account", **jetstream)}"
        }}
    """
    creds = (
        f"-----BEGIN NATS USER JWT-----\n{_jwt(account, user, 'user')}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    return configuration, creds
