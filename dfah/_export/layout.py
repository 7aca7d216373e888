"""Where each version of the schema wants its files."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from dfah_protocol.records.manifest import Manifest

DEFAULT_SCHEMA = "0.2.2"
# Each schema, and the release of every-eval-ever that validates it.
VALIDATOR_RELEASES = {DEFAULT_SCHEMA: "0.2.3rc1", "0.3.0": "0.3.0"}
TABLE_NAMES = ("cases", "episodes", "calls", "scores")
RELATIONSHIPS = ("first_party", "third_party", "collaborative", "other")
PROFILE = "privacy_safe_hash_only"

_UNPORTABLE = re.compile(r'[<>"\\|?*\x00-\x1f]|[. ]\Z|\A\s')
_RESERVED = re.compile(r"(?:data|(?i:unknown|(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?)|)\Z", re.S)
_LONGEST_NAME_BYTES = 200


class Layout(NamedTuple):
    schema: str
    evaluation_id: str
    model_id: str
    aggregate: PurePosixPath
    instances: PurePosixPath

    @property
    def instance_schema(self) -> str:
        return instance_schema(self.schema)


def instance_schema(schema: str) -> str:
    return f"instance_level_eval_{schema}" if schema == DEFAULT_SCHEMA else schema


def _portable(name: str) -> str:
    name = _UNPORTABLE.sub("_", name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore"))
    return f"_{name}" if _RESERVED.match(name) else name


def _folder(name: str) -> str:
    return name.replace("/", "_").replace(":", "_")


def layout_of(manifest: Manifest, schema: str, evaluation_id: str) -> Layout:
    model_id = f"{manifest.provider}/{manifest.model.removeprefix(f'{manifest.provider}/')}"
    if schema == DEFAULT_SCHEMA:
        name = f"{evaluation_id}.every-eval-ever.json"
        return Layout(
            schema, evaluation_id, model_id, PurePosixPath(name), PurePosixPath(f"{name}l")
        )
    # The folders must follow from the model's id, so the id is made safe to be a path too.
    model_id = _portable_id(model_id)
    developer, _, model = model_id.partition("/")
    folder = PurePosixPath("data", *map(_folder, (_portable(manifest.suite_id), developer, model)))
    aggregate, instances = f"{evaluation_id}.json", f"{evaluation_id}_samples.jsonl"
    return Layout(schema, evaluation_id, model_id, folder / aggregate, folder / instances)


def _portable_id(model_id: str) -> str:
    developer, _, model = model_id.partition("/")
    parts = [developer, *filter(None, _portable(model).split("/"))]
    return "/".join(map(_portable, parts))
