"""What a command needs in a container: settings from the environment, and life as process 1."""

import os
import signal

import click

from dfah_protocol.forks import take_signal


def read_options_from_environment(command: click.Command) -> None:
    """`dfah worker --concurrency` gets DFAH_WORKER_CONCURRENCY, unless it names a variable."""
    for option in command.params:
        if isinstance(option, click.Option) and option.envvar is None:
            flag = max(option.opts, key=len).removeprefix("--")
            option.envvar = f"DFAH_{command.name}_{flag}".upper().replace("-", "_")
            # So that an error about its value names the variable.
            option.show_envvar = option.envvar in os.environ


def obey_sigterm_as_process_1() -> None:
    """The kernel drops a signal for which process 1 has no handler.

    A worker told to stop while it imports its agent would go on to claim episodes, and be killed.
    """
    if os.getpid() == 1:
        take_signal(signal.SIGTERM, lambda number, _frame: os._exit(128 + number))
