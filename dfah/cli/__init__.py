"""The `dfah` command. A command's module is imported only when it runs, so help is quick."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from dfah._tuning import tune_process
from dfah.cli._container import obey_sigterm_as_process_1, read_options_from_environment
from dfah.cli._exit_codes import EXIT_INTERRUPTED
from dfah_protocol import __version__

# Command: its module in this package, and its line in the help.
_COMMANDS = {
    "init": ("_init", "Write an agent, a suite and a policy to start from."),
    "run": ("_run", "Replay a suite on this machine."),
    "check-agent": ("_check_agent", "Check on a few cases that an agent can be measured."),
    "import": ("_import", "Turn logs of repeated runs into a sealed run."),
    "analyze": ("_analyze", "Print a run's measures, and write its report."),
    "inspect": ("_inspect", "Show how the replays of a case differ."),
    "gate": ("_gate", "Hold a run to a policy."),
    "manifest": ("_manifest", "Show the manifest that pins a run's agent."),
    "verify": ("_verify", "Check a sealed run against its evidence."),
    "compare": ("_compare", "Compare two runs of one suite, case by case."),
    "study": ("_study", "Compare variants of an agent with a baseline, against ground truth."),
    "sheet": ("_sheet", "Write answers as a shuffled sheet for graders."),
    "grades": ("_grades", "Report graders' means and agreement, and a judge's bias."),
    "rescore": ("_rescore", "Apply scorers to stored transcripts, without calling the agent."),
    "pull": ("_pull", "Copy a run's evidence to a directory, and verify it."),
    "export": ("_export", "Write a run as flat tables, or as Every Eval Ever."),
    "suites": ("_suites", "List the built-in suites, or check a suite file."),
    "plan": ("_submit", "Freeze a run spec, and print its size and worst-case cost."),
    "submit": ("_submit", "Hand a run to the fleet."),
    "runs": ("_runs", "List the runs in a store, with their measures and verdicts."),
    "status": ("_operate", "Show a run's progress, and what it waits for."),
    "cancel": ("_operate", "Stop a run for good."),
    "resume": ("_operate", "Continue a run, with new limits if given."),
    "delete": ("_operate", "Cancel a run, wait for its episodes, and remove it."),
    "shadow": ("_shadow", "Replay production traffic from its traces."),
    "console": ("_console", "Service: show the runs in a browser, and serve the HTTP API."),
    "coordinator": ("_services", "Service: drive every open run in a store."),
    "worker": ("_services", "Service: play episodes of the given agents."),
    "doctor": ("_doctor", "Show versions, and which optional parts are installed."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"dfah.cli.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        read_options_from_environment(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except Exception as error:
            from dfah.cli._errors import as_click_error

            if (explained := as_click_error(error)) is None:
                raise
            raise explained from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="%(version)s")
def cli() -> None:
    """Replay tool-using agents, and measure whether they repeat their decisions and tool paths."""


def _script() -> None:
    """The installed command. Unlike a program that calls `main`, it has no files of its own."""
    # The last collection takes a seventh of a listing's time. Other commands may load a user's
    # code, whose open files only that collection flushes.
    if sys.argv[1:2] == ["runs"]:
        atexit.register(gc.freeze)
    main()


def main() -> None:
    obey_sigterm_as_process_1()
    tune_process()
    try:
        cli(prog_name="dfah")
    except SystemExit as done:
        if telemetry := sys.modules.get("dfah_tracing.telemetry"):
            telemetry.flush()
        if _has_stuck_threads():
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(done.code if isinstance(done.code, int) else 1)
        raise


def _has_stuck_threads() -> bool:
    """An agent that timed out may have left a thread that Python would wait for without end."""
    import threading
    import time

    deadline = time.monotonic() + 2
    others = [t for t in threading.enumerate() if not t.daemon and t is not threading.main_thread()]
    for thread in others:
        thread.join(max(0, deadline - time.monotonic()))
    return any(thread.is_alive() for thread in others)
