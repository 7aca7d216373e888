"""Reads a service's own secrets."""

import os
from pathlib import Path

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.redaction import remember_secret

_LARGEST_SECRET_BYTES = 4096


def read_secret(path: Path | None, variable: str) -> str | None:
    """From the file, or else the variable. One that is given but empty is a mistake."""
    if path is None:
        source, secret = variable, os.environ.get(variable)
    else:
        try:
            with path.open("rb") as file:
                stored = file.read(_LARGEST_SECRET_BYTES + 1)
            source, secret = str(path), stored.decode("utf-8-sig")
        except OSError as error:
            raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeError:
            raise ConfigurationError(
                f"{path} is not text; `openssl rand -hex 32` makes a secret"
            ) from None
    if secret is None:
        return None
    if not 0 < len(secret := secret.strip()) < _LARGEST_SECRET_BYTES or "\n" in secret:
        raise ConfigurationError(f"{source} must hold one secret, on one line")
    remember_secret(secret)
    return secret


def checked_token(token: str, source: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise ConfigurationError(
            f"{source} must be printable ASCII; `openssl rand -hex 32` makes a token"
        )
    return token


def read_token(path: Path | None, variable: str) -> str | None:
    token = read_secret(path, variable)
    return token and checked_token(token, str(path or variable))
