"""The package works when it is installed, away from this checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.processes import REPOSITORY

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", "-w", folder, REPOSITORY], check=True)
    return next(folder.glob("*.whl"))


def git_url(_folder):
    if not (REPOSITORY / ".git").exists():
        pytest.skip("this is not a Git checkout")
    return f"git+{REPOSITORY.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_toy_agent_runs_from_an_installation(source, tmp_path):
    home = tmp_path / "environment"
    venv.create(home)
    python = ["--python", home / "bin" / "python"]
    subprocess.run([*PIP, *python, "install", "--no-deps", source(tmp_path)], check=True)
    # The dependencies are borrowed from this environment. Its link to the checkout is not.
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    borrowed = Path(pytest.__file__).parent.parent
    (packages / "dependencies.pth").write_text(str(borrowed))

    def dfah(arguments):
        command = [home / "bin" / "dfah", *arguments.split()]
        return subprocess.check_output(command, cwd=tmp_path, text=True, env={})

    printed = dfah("run --agent dfah.demo:toy_agent --replays 3 --episode-timeout-s 5 --out run")
    dfah("analyze run --report report.html")

    assert "DAR=1.000 TARseq=1.000 gap=0.000 flags/100=0.0" in printed
    assert "toy-risk" in (tmp_path / "report.html").read_text()
