"""The variables that a program is given: the worker's without its secrets, and the gateway's."""

import re
from collections.abc import Mapping

from dfah_protocol.redaction import has_secret, is_secret_name
from dfah_tracing.replays import REPLAY_MARK

# What the providers' SDKs read, and what LangChain and LiteLLM read before it.
_ADDRESSES = (
    *("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    *("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    *("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
)
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY")
_PROVIDER_KEY = re.compile(r"API_?KEY|^AWS_BEARER_TOKEN", re.IGNORECASE)
# Shorter ones are stand-ins such as "none", which any text may hold by chance.
_SHORTEST_KEY = 8


def holds_key(text: str, key: str | None) -> bool:
    return key is not None and len(key) >= _SHORTEST_KEY and key in text


def inherited(own: Mapping[str, str], key: str | None) -> dict[str, str]:
    """DFAH_ variables may hold the logins of the store and the queue."""
    secret = withheld(own, key)
    return {n: value for n, value in own.items() if n not in secret and not n.startswith("DFAH_")}


def withheld(own: Mapping[str, str], key: str | None) -> set[str]:
    by_name = {name for name in own if is_secret_name(name) or _PROVIDER_KEY.search(name)}
    return by_name | {n for n, value in own.items() if has_secret(value) or holds_key(value, key)}


def gateway_variables(url: str, key: str, api_key_env: str | None) -> dict[str, str]:
    keys = _KEYS if api_key_env is None else (*_KEYS, api_key_env)
    return dict.fromkeys(_ADDRESSES, url) | dict.fromkeys(keys, key)


def for_replay(variables: Mapping[str, str], run_id: str) -> dict[str, str]:
    """Keep proxies away from the gateway, and the program's own spans out of production traffic."""
    direct = ",".join(dict.fromkeys(filter(None, map(variables.get, ("no_proxy", "NO_PROXY")))))
    direct = "*" if "*" in direct.split(",") else f"{direct},127.0.0.1".lstrip(",")
    marked = f"{variables.get('OTEL_RESOURCE_ATTRIBUTES', '')},{REPLAY_MARK}={run_id}".lstrip(",")
    return {**variables, "no_proxy": direct, "NO_PROXY": direct, "OTEL_RESOURCE_ATTRIBUTES": marked}
