"""Where NATS is, and how a process proves who it is."""

import base64
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.redaction import remember_secret

_LARGEST_SECRET_BYTES = 1 << 16
_JWT = re.compile(r"BEGIN NATS USER JWT-+\s+([\w.=-]+)")
_SEED = re.compile(r"BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\s")


@dataclass(frozen=True)
class NatsSettings:
    """`replicas`, `in_memory` and `ack_wait_s` say how a coordinator has tickets kept."""

    servers: tuple[str, ...] = field(repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    password_file: Path | None = None
    creds: Path | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    domain: str | None = None
    replicas: int = 1
    in_memory: bool = False
    ack_wait_s: float = 10.0
    # Until this time on the monotonic clock, a server that does not answer may only be late.
    awaited_until: float = field(default=0.0, compare=False)

    def __post_init__(self) -> None:
        if self.domain and not re.fullmatch(r"[\w-]{1,128}", self.domain, re.ASCII):
            raise ConfigurationError("--nats-domain takes letters, digits, dashes and underscores")

    @property
    def api_prefix(self) -> str:
        return f"$JS.{self.domain}.API" if self.domain else "$JS.API"

    def addresses(self) -> str:
        """The servers without their logins, fit to print."""
        return ", ".join(_address(n, url) for n, url in enumerate(self.servers, start=1))

    def client_options(self) -> dict[str, Any]:
        """For nats-py. Files are read each time, so that a new connection sees a rotated one."""
        return {"servers": list(self.servers), "tls": self._tls(), **self._login()}

    def _login(self) -> dict[str, Any]:
        token = _secret("token", self.token, self.token_file)
        password = _secret("password", self.password, self.password_file)
        if bool(self.user) != bool(password):
            raise ConfigurationError(
                "a NATS user and a password go together; give --nats-user, and "
                "--nats-password-file or DFAH_NATS_PASSWORD"
            )
        ways = {"a token": token, "a user": self.user, "a creds file": self.creds}
        if len(given := [way for way, value in ways.items() if value]) > 1:
            raise ConfigurationError(f"NATS was given {' and '.join(given)}; keep one of them")
        if self.creds:
            return _creds_login(self.creds)
        return {"token": token, "user": self.user or None, "password": password}

    def _tls(self) -> ssl.SSLContext | None:
        if self.key and not self.cert:
            raise ConfigurationError("--nats-key needs its certificate; give --nats-cert too")
        if not self.ca and not self.cert:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca)
        except OSError as error:
            _refuse_pem(f"--nats-ca {self.ca}", error, "give a PEM file of certificates")
        if self.cert:
            try:
                # With no password given, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.cert, self.key, password="")
            except OSError as error:
                what = f"--nats-cert {self.cert} with --nats-key {self.key or '(not given)'}"
                _refuse_pem(what, error, "give a PEM certificate and its unencrypted key")
        return context


def _refuse_pem(what: str, error: OSError, remedy: str) -> NoReturn:
    cause = "" if isinstance(error, ssl.SSLError) else f" ({error.strerror})"
    raise ConfigurationError(f"cannot use {what}{cause}; {remedy}") from None


def _address(position: int, url: str) -> str:
    try:
        parts = urlsplit(url if "://" in url else f"nats://{url}")
        if parts.scheme in ("nats", "tls") and parts.hostname and not parts.path.strip("/"):
            remember_secret(unquote(parts.password or parts.username or ""))
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            return f"{parts.scheme}://{host}:{parts.port or 4222}"
    except ValueError:
        pass
    # It is not quoted, since there is no telling which part of it is a password.
    raise ConfigurationError(f"URL {position} of --nats is not nats://HOST:PORT or tls://HOST:PORT")


def _read(what: str, path: Path) -> str:
    try:
        with open(path, "rb") as file:
            stored = file.read(_LARGEST_SECRET_BYTES + 1)
        is_utf16 = stored.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = stored.decode("utf-16" if is_utf16 else "utf-8-sig").strip()
    except OSError as error:
        cause = error.strerror
    except UnicodeError:
        cause = "it is not text"
    else:
        if text and len(stored) <= _LARGEST_SECRET_BYTES:
            return text
        cause = "it is larger than 64 KiB" if text else "it is empty"
    raise ConfigurationError(f"cannot read the NATS {what} file {path}: {cause}")


def _secret(what: str, given: str | None, path: Path | None) -> str | None:
    secret = _read(what, path) if path else (given or "").strip("\r\n")
    remember_secret(secret)
    return secret or None


def _creds_login(path: Path) -> dict[str, Callable[..., bytes]]:
    # nats-py's own reader never returns from a file with no JWT, and misreads CRLF.
    import nkeys  # type: ignore[import-untyped]

    text = _read("creds", path) + "\n"
    jwt, seed = _JWT.search(text), _SEED.search(text)
    if jwt is None or seed is None:
        raise ConfigurationError(
            f"{path} is not a NATS creds file; it needs a user JWT and an NKEY seed, "
            "as `nsc generate creds` writes them"
        )
    remember_secret(jwt[1])
    remember_secret(seed[1])
    pair = nkeys.from_seed(bytearray(seed[1].encode()))
    return {
        "user_jwt_cb": lambda: jwt[1].encode(),
        "signature_cb": lambda nonce: base64.b64encode(pair.sign(nonce.encode())),
    }
