"""Reads the files that users write: suites, policies and run specs."""

from pathlib import Path
from typing import Any

import msgspec
import yaml

from dfah_protocol.errors import ConfigurationError


def read_document(path: Path) -> dict[str, Any]:
    """The mapping in a file: JSON if its name ends in .json, and otherwise YAML."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = msgspec.json.decode(text) if path.suffix == ".json" else yaml.safe_load(text)
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, yaml.YAMLError) as error:
        raise ConfigurationError(f"{path} is malformed: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise ConfigurationError(f"{path} must hold keys and values")
    return document
