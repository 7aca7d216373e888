"""Builds the ready judge from a rubric and the agent file that it names."""

from pathlib import Path

from dfah._files import Document
from dfah._files.rubrics import rubric_in
from dfah._loading.ready_agent import client_for
from dfah_worker.agents.ready.judge_model import ReadyJudgeModel
from dfah_worker.agents.ready.settings import ReadyAgentSettings
from dfah_worker.scoring.judge import Judge


def load_judge(path: Path, *, to_run: bool) -> Judge:
    """Only a judge that is to run needs its key."""
    document = Document.read(path)
    if (rubric := rubric_in(document)).judge is None:
        raise document.error((), "to score with it, give `judge`: the file of a ready agent")
    if not (agent_path := path.parent / Path(rubric.judge).expanduser()).is_file():
        raise document.error(("judge",), f"there is no file {agent_path}")
    agent_file = Document.read(agent_path)
    settings = agent_file.fit(ReadyAgentSettings)
    for key in ("tools", "mcp_servers", "hooks"):
        if getattr(settings, key):
            raise agent_file.error((key,), f"a judge has no {key}; give it a file of its own")
    client = client_for(agent_file, settings) if to_run else None
    return Judge(rubric, ReadyJudgeModel(settings, client))
