"""The stored traces: for each setup, a file for each episode and the agent's own log of them."""

import gzip
import json
import shutil
from pathlib import Path

from dfah._files.traces import read_spans
from dfah_tracing.otlp import Decoder

RECORDINGS = Path(__file__).parents[1] / "tests" / "data" / "frameworks"


def write(setup, logs, traces):
    folder = RECORDINGS / setup
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "log.json").write_text(json.dumps(logs, indent=1, ensure_ascii=False) + "\n", "utf-8")
    for episode, request in traces.items():
        (folder / f"{episode}.pb.gz").write_bytes(gzip.compress(request, mtime=0))


def _refuse(warning):
    raise ValueError(warning)


def read(setup, episode):
    """The agent's log of an episode, and its spans."""
    log = json.loads((RECORDINGS / setup / "log.json").read_bytes())[episode]
    return log, list(read_spans(RECORDINGS / setup / f"{episode}.pb.gz", Decoder(), _refuse))
