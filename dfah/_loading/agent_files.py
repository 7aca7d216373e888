"""Reads an agent file. Its keys say which kind of agent it describes."""

from importlib import import_module
from pathlib import Path

from dfah._files import Document
from dfah._files.text import normal_name
from dfah._loading.shared_keys import hooks_of
from dfah_worker.agents.interface import BaseAgent

# The key that marks a kind, and the module here whose `agent_from` builds it. Only the one that
# is needed is imported.
_LOADERS = {"url": "service_agent", "command": "program_agent"}
_OTHERWISE = "ready_agent"


def load_agent_file(reference: str, *, to_run: bool) -> BaseAgent:
    return agent_in(Document.read(Path(reference).expanduser()), to_run=to_run)


def agent_in(document: Document, *, to_run: bool) -> BaseAgent:
    """Only an agent that is to run needs its secrets."""
    keys = document.value if isinstance(document.value, dict) else {}
    marks = [key for key in keys if normal_name(key) in _LOADERS]
    if len(marks) > 1:
        raise document.error((marks[1],), f"an agent has {marks[0]} or {marks[1]}; keep one")
    loader = _LOADERS[normal_name(marks[0])] if marks else _OTHERWISE
    agent: BaseAgent = import_module(f"{__package__}.{loader}").agent_from(document, to_run=to_run)
    agent.hooks = hooks_of(document)
    return agent
