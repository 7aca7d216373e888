"""Runs the JavaScript agent, whose spans reach dfah as they would from production: exported."""

import base64
import json
import subprocess
from pathlib import Path

from conformance import tools
from conformance.wires import MODEL

_PACKAGES = Path(__file__).parents[2] / ".tools" / "conformance" / "vercel_ai"


def make_agent(url, stream, legacy=False):
    def triage(alert):
        settings = {"url": url, "stream": stream, "legacy": legacy, "model": MODEL}
        settings |= {"instructions": tools.INSTRUCTIONS, "alert": alert}
        # From standard input, so that its imports are looked up in the working folder.
        printed = subprocess.check_output(
            ["node", "--input-type=module", "-", json.dumps(settings)],
            input=Path(__file__).with_suffix(".mjs").read_bytes(),
            cwd=_PACKAGES,
        )
        done = json.loads(printed)
        tools.LOG += done["log"]
        return done["answer"], base64.b64decode(done["trace"])

    triage.exports_its_own_trace = True
    return triage


def with_legacy_spans(url, stream):
    return make_agent(url, stream, legacy=True)
