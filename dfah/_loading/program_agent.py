"""Builds a program agent from its file."""

import os
import shutil
from pathlib import Path

from dfah._files import Document
from dfah._loading.shared_keys import api_key_of, suite_of
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_worker.agents.program import environment
from dfah_worker.agents.program.agent import Access, ProgramAgent
from dfah_worker.agents.program.settings import CONVERSATION_ID, MODEL, ProgramSettings
from dfah_worker.templates import names_in


def agent_from(document: Document, *, to_run: bool) -> ProgramAgent:
    settings, folder = document.fit(ProgramSettings), document.path.parent.absolute()
    ours = environment.gateway_variables("", "", settings.api_key_env)
    for name in settings.env.keys() & ours.keys():
        raise document.error(("env", name), f"{name} is set to reach the gateway; remove it")
    suite = suite_of(document, settings)
    given = {MODEL, CONVERSATION_ID, *settings.named_state, *ours}
    access = _access(document, settings, given) if to_run else None
    if to_run:
        _require_program(document, settings, folder)
    try:
        agent = ProgramAgent(settings, folder, suite, access)
    except (ValueError, ConfigurationError) as error:
        raise document.error((), str(error).removeprefix("Manifest: ")) from None
    if not agent.files.hashes:
        log.warning(
            "no_files_in_build",
            agent=str(document.path),
            hint="its command names no file, so edits go unnoticed; list its code under `files`",
        )
    return agent


def _access(document: Document, settings: ProgramSettings, given: set[str]) -> Access:
    from dfah_worker.agents.program.gateway import Upstream

    key, named = api_key_of(document, settings), {}
    for name, text in settings.env.items():
        used = {each: os.environ.get(each) for each in names_in(text) if each not in given}
        for variable, value in used.items():
            if value is None:
                raise document.error(
                    ("env", name), f"the variable {variable} is not set; export it"
                )
            named[variable] = value
        if any(environment.holds_key(each or "", key) for each in (text, *used.values())):
            raise document.error(
                ("env", name),
                f"it would hold the real key; write ${{{settings.api_key_env}}} for the episode's",
            )
    if names := sorted(environment.withheld(os.environ, key) - given - settings.env.keys()):
        log.info(
            "secrets_withheld",
            variables=", ".join(names),
            hint="if the program needs one, add NAME: ${NAME} under `env`",
        )
    return Access(Upstream(settings.base_url, key), named)


def _require_program(document: Document, settings: ProgramSettings, folder: Path) -> None:
    program = settings.words[0]
    if os.sep in program:
        if not shutil.which(folder / program):
            fault = "is not executable" if (folder / program).is_file() else "is not there"
            raise document.error(("command",), f"{program} {fault}, seen from {folder}")
    elif "PATH" not in settings.env and not shutil.which(program):
        remedy = f"write ./{program}" if (folder / program).is_file() else "install it"
        raise document.error(("command",), f"{program!r} is not on PATH; {remedy}")
