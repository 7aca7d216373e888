"""The manifest that pins an agent, and the request that an adapter attests."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

from msgspec import Meta, field

from dfah_protocol.agent_kinds import kind_of_adapter
from dfah_protocol.canonical import bytes_hash, canonical_json, encode_plain, to_plain
from dfah_protocol.formats.base import stored_hash
from dfah_protocol.formats.manifest import StoredManifest
from dfah_protocol.frozen import no_members
from dfah_protocol.records.base import JsonObject, Number, Record, Sha256, Text
from dfah_protocol.redaction import has_secret
from dfah_protocol.request_parts import payload_part_hashes

GitSha = Annotated[str, Meta(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})\Z")]


_ECHOED_FIELDS = ("provider", "model", "adapter", "adapter_version", "endpoint")
SAMPLING_FIELDS = ("temperature", "top_p", "seed")


def _refuse_secrets(record: Record, names: Sequence[str]) -> None:
    for name in names:
        value = getattr(record, name)
        if value and has_secret(value if type(value) is str else repr(value)):
            raise ValueError(f"{name} holds what looks like a credential; keep it out of records")


def _value_at(payload: Mapping[str, Any], path: Sequence[str]) -> Any:
    value: Any = payload
    for key in path:
        try:
            value = value[key]
        except (KeyError, IndexError, TypeError):
            raise ValueError(f"the payload has no {'.'.join(map(str, path))}") from None
    return value


class WireRequest(Record, frozen=True, kw_only=True, dict=True):
    """What an adapter sent to its provider: the settings, and a hash of the whole payload."""

    provider: Text
    model: Text
    endpoint: str | None = None
    parameters: JsonObject = field(default_factory=no_members)
    parameters_attested: bool = False
    payload_hash: Sha256
    adapter: Text
    adapter_version: str | None = None

    def _check(self) -> None:
        # One scan of everything, since this runs for every episode. The second finds the field.
        if has_secret(
            f"{self.provider} {self.model} {self.adapter} {self.adapter_version} "
            f"{self.endpoint} {self.parameters}"
        ):
            _refuse_secrets(self, (*_ECHOED_FIELDS, "parameters"))

    @classmethod
    def from_payload(
        cls,
        *,
        provider: str,
        model: str,
        payload: Mapping[str, Any],
        parameters: Mapping[str, Any],
        parameter_paths: Mapping[str, Sequence[str]] | None = None,
        adapter: str,
        endpoint: str | None = None,
        adapter_version: str | None = None,
    ) -> Self:
        """Attest that each parameter is in the payload, at the top level or at its key path."""
        if parameter_paths and (unknown := parameter_paths.keys() - parameters.keys()):
            raise ValueError(f"parameter_paths names {min(unknown)!r}, which is no parameter")
        for name, declared in parameters.items():
            path = parameter_paths.get(name, (name,)) if parameter_paths else (name,)
            sent = _value_at(payload, path)
            if sent != declared and canonical_json(sent) != canonical_json(declared):
                raise ValueError(f"parameter {name!r} differs from its value in the payload")
        plain = to_plain(payload)
        request = cls(
            provider=provider,
            model=model,
            endpoint=endpoint,
            parameters=parameters,
            parameters_attested=True,
            payload_hash=bytes_hash(encode_plain(plain)),
            adapter=adapter,
            adapter_version=adapter_version,
        )
        # It is no field, so that the record's dump and equality stay those of dfah-bench.
        vars(request)["parts"] = payload_part_hashes(plain, request.payload_hash)
        return request


def attested_parts(request: WireRequest) -> bytes | None:
    """The hashes of the payload's parts, if `from_payload` made the request."""
    return vars(request).get("parts")


class Manifest(Record, frozen=True, kw_only=True, dict=True):
    """Everything that must stay the same for replays to be comparable."""

    suite_id: Text
    suite_version: Text
    decision_ontology: tuple[str, ...]
    provider: Text
    model: Text
    endpoint: str | None = None
    temperature: Number | None = None
    top_p: Number | None = None
    seed: int | None = None
    tool_schema_hash: Sha256
    fixture_hash: Sha256
    request_parameters: JsonObject = field(default_factory=no_members)
    adapter: Text
    adapter_version: str | None = None
    library_version: Text
    git_sha: GitSha | None = None
    implementation_hash: Sha256 | None = None
    capture_raw_content: bool = False

    def _check(self) -> None:
        if self.git_sha is None and self.implementation_hash is None:
            raise ValueError("pin the agent's code: give git_sha or implementation_hash")
        _refuse_secrets(self, self.__struct_fields__)

    @cached_property
    def hash(self) -> str:
        return stored_hash(self, StoredManifest)

    @property
    def is_observed(self) -> bool:
        """Whether requests and paths are read from spans, rather than attested by an adapter."""
        return kind_of_adapter(self.adapter).abilities.is_observed

    def validate_wire_request(self, request: WireRequest) -> None:
        """Raise ValueError, naming the field, unless the request is attested and as pinned."""
        if not request.parameters_attested:
            raise ValueError("the request is not attested; build it with WireRequest.from_payload")
        for name in _ECHOED_FIELDS:
            if getattr(request, name) != getattr(self, name):
                raise ValueError(f"the request's {name} differs from the manifest's")
        if request.parameters != self.request_parameters:
            raise ValueError("the request's parameters differ from the manifest's")
        for name in SAMPLING_FIELDS:
            if request.parameters.get(name) != getattr(self, name):
                raise ValueError(f"the request's {name} differs from the manifest's")
