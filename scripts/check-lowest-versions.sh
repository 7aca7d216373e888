#!/usr/bin/env bash
# Runs the demo in a new environment that has the lowest allowed version of each dependency.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${1:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" - >"$scratch/lowest.txt" <<'PYTHON'
import re, sys, tomllib

with open("pyproject.toml", "rb") as file:
    for requirement in tomllib.load(file)["project"]["dependencies"]:
        found = re.fullmatch(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement)
        print("==".join(found.groups()) if found else sys.exit(f"{requirement} has no lower bound"))
PYTHON
"$python" -m venv "$scratch/venv"
"$scratch/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    -c "$scratch/lowest.txt" .

cd "$scratch"
venv/bin/dfah run --agent dfah.demo:triage_agent --concurrency 16 --out demo | grep 'status=complete'
venv/bin/dfah analyze demo --report demo.html >/dev/null
venv/bin/dfah verify demo
# The demo needs only part of the package.
venv/bin/python - <<'PYTHON'
import importlib, pkgutil

# These need pytest or the MCP SDK, which are extras.
OPTIONAL = ("dfah.pytest_plugin", "dfah._loading.mcp_servers", "dfah_worker.mcp_tools.")

for name in "dfah dfah_coordinator dfah_worker dfah_storage dfah_tracing dfah_protocol".split():
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not module.name.startswith(OPTIONAL):
            importlib.import_module(module.name)
PYTHON
