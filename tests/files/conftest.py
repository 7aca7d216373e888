import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def bench_runs(tmp_path):
    """Runs that dfah-bench 0.1.3 wrote for scripted agents, without their empty folders."""
    with tarfile.open(Path(__file__).with_name("bench_runs.tar.gz")) as archive:
        archive.extractall(tmp_path / "bench", filter="data")
    return tmp_path / "bench"
