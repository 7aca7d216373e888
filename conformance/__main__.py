"""Installs each framework apart, records its traces, and prints what dfah makes of them."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from conformance import findings, recordings
from conformance.setups import SETUPS

ROOT = Path(__file__).parents[1]
PINS = ROOT / "conformance" / "pins"
ENVIRONMENTS = ROOT / ".tools" / "conformance"
UV = ENVIRONMENTS / "uv" / "bin" / "uv"
_PACKAGES = (".", "protocol", "storage", "tracing", "worker", "coordinator")
# The frameworks get none of the user's keys or proxies, and must not reach out by themselves.
_SETTINGS = {
    "PATH": os.environ["PATH"],
    "PYTHONPATH": os.pathsep.join(str(ROOT / package) for package in _PACKAGES),
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "1024",
}


def _run(*words, **options):
    subprocess.run(words, check=True, **options)


def install(framework, upgrade):
    """The interpreter that plays this framework."""
    folder = ENVIRONMENTS / framework
    if (manifest := PINS / f"{framework}.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(manifest, folder / "package.json")
        _run("npm", "install", "--no-audit", "--no-fund", "--silent", cwd=folder)
        return sys.executable
    if not UV.exists():
        _run(sys.executable, "-m", "venv", UV.parents[1])
        _run(UV.with_name("pip"), "install", "--quiet", "uv")
    python, pins = folder / "bin" / "python", PINS / f"{framework}.txt"
    uv = (UV, "--quiet", "--native-tls")
    if not python.exists():
        _run(*uv, "venv", "--python", sys.executable, folder)
    wanted = ("-r", PINS / f"{framework}.in", "-r", ROOT / "pyproject.toml")
    limits = ("--upgrade",) if upgrade else ("-c", pins)
    _run(*uv, "pip", "install", "--python", python, *wanted, *limits)
    if upgrade:
        pins.write_bytes(subprocess.check_output([UV, "pip", "freeze", "--python", python]))
    return python


def report(name):
    """Print a line for each episode. False if a finding is not one of the setup's limits."""
    setup, conforms = SETUPS[name], True
    for episode in setup.episodes:
        found = findings.of_recording(*recordings.read(name, episode))
        is_expected = set(found) <= set(setup.limits)
        details = "; ".join(f"{finding} ({detail})" for finding, detail in found.items())
        print(f"{'ok  ' if is_expected else 'FAIL'} {name:<30}{episode:<25}{details}", flush=True)
        conforms &= is_expected
    return conforms


def main():
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("setups", nargs="*", help=f"of {', '.join(SETUPS)}; all by default")
    parser.add_argument("--upgrade", action="store_true", help="pin the newest Python packages")
    parser.add_argument("--read-only", action="store_true", help="only read the recordings")
    options = parser.parse_args()
    if unknown := set(options.setups) - set(SETUPS):
        parser.error(f"there is no setup {', '.join(sorted(unknown))}; see --help")
    failed = []
    for name in options.setups or SETUPS:
        if not options.read_only:
            python = install(SETUPS[name].framework, options.upgrade)
            words = [python, "-m", "conformance.record", name]
            played = subprocess.run(words, env=_SETTINGS, capture_output=True, timeout=300)
            if played.returncode:
                print(f"FAIL {name}\n{(played.stdout + played.stderr).decode()[-1500:]}")
                failed.append(name)
                continue
        if not report(name):
            failed.append(name)
    sys.exit(f"These do not conform: {', '.join(failed)}" if failed else 0)


main()
