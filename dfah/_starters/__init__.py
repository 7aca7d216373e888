"""The files that `dfah init` writes. Each has `.txt` after its name, so that no tool imports it."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from dfah_protocol.errors import ConfigurationError

_KEY = "export OPENAI_API_KEY=...   # or change the endpoint and the model in agent.yaml"
_BUDGET = " --budget-usd 0.5 --max-episode-cost-usd 0.01"


class Starter(NamedTuple):
    about: str
    # What `--agent` takes.
    reference: str
    # The commands that come before the first run, and the run's further flags.
    before: tuple[str, ...] = ()
    flags: str = ""


STARTERS = {
    "program": Starter(
        "a program in any language that calls OpenAI, Anthropic or Gemini",
        "agent.yaml",
        (_KEY,),
        _BUDGET,
    ),
    "service": Starter(
        "a service that is deployed, and answers over HTTP",
        "agent.yaml",
        ("python3 service.py &   # a stand-in, until agent.yaml names your own",),
    ),
    "traced": Starter(
        "a Python function on a framework that emits OpenTelemetry spans",
        "agent:triage",
        ("pip install 'pydantic-ai-slim[openai]'", "export OPENAI_API_KEY=..."),
        _BUDGET,
    ),
    "ready": Starter(
        "a prompt and some Python tools, with no loop of your own",
        "agent.yaml",
        (_KEY,),
        _BUDGET,
    ),
    "adapter": Starter("Python code that calls its tools through dfah", "agent:triage"),
}


def next_commands(kind: str) -> list[str]:
    starter = STARTERS[kind]
    agent = f"--agent {starter.reference} --suite suite.yaml"
    return [
        *starter.before,
        f"dfah check-agent {agent}",
        f"dfah run {agent} --concurrency 8 --out .dfah/first{starter.flags}",
        "dfah gate .dfah/first policy.yaml",
    ]


def write_starter(kind: str, folder: Path) -> list[Path]:
    """All of the files, or none of them."""
    texts = {
        folder / source.name.removesuffix(".txt"): source.read_text(encoding="utf-8")
        for part in ("common", kind)
        for source in (files(__name__) / part).iterdir()
        if source.name.endswith(".txt")
    }
    if taken := sorted(path.name for path in texts if path.exists() or path.is_symlink()):
        raise ConfigurationError(
            f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written; "
            "choose another folder with --out"
        )
    written: list[Path] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in sorted(texts.items()):
            with path.open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
    except OSError as error:
        for path in written:
            path.unlink()
        raise ConfigurationError(
            f"cannot write to {folder}: {error.strerror}; choose another folder with --out"
        ) from None
    return written
