"""`dfah shadow`: import, serve and report. Each imports what it needs when it runs."""

import re
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from dfah.cli._numbers import FiniteRange
from dfah.cli._options import json_option, stacked, store_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._run_flags import run_flag, run_flags
from dfah_coordinator.planning.settings import FLEET_TIMEOUT_S
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.options import OPTIONS, Scope

_DEFAULT_NAME = "shadow"
_SETTINGS = {"auto_envvar_prefix": "DFAH_SHADOW", "show_default": True}
_PATH = click.Path(path_type=Path, readable=False)


def _check_name(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise click.BadParameter("give up to 64 letters, digits, dots, dashes and underscores")
    return name


_case_options = stacked(
    click.option(
        "--name", default=_DEFAULT_NAME, callback=_check_name, help="Names the suite and its runs."
    ),
    click.option(
        "--sample-rate",
        type=FiniteRange(0, 1, min_open=True),
        default=1.0,
        help="Share of the traces to take, by trace id.",
    ),
    click.option("--service", metavar="NAME", help="Take only the traces of this service.name."),
    click.option(
        "--read-only",
        multiple=True,
        metavar="TOOL,...",
        help="Tools that may really run, for a call that the recording lacks.",
    ),
    click.option("--first-turns", is_flag=True, help="Take no later turn of a conversation."),
    click.option("--redact", metavar="MODULE:NAME", help="Cleans each text before it is stored."),
    click.option(
        "--key-file",
        type=_PATH,
        metavar="FILE",
        help="The key of the cases' pseudonyms. Or put it in DFAH_SHADOW_KEY.",
    ),
)


@click.group("shadow")
def shadow_command() -> None:
    """Replay production traffic from its OpenTelemetry traces, with no side effects."""


@shadow_command.command("import", context_settings=_SETTINGS)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--decisions", multiple=True, metavar="A,B", help="The labels. Leave it out for free text."
)
@click.option(
    "-o",
    "--output",
    type=_PATH,
    metavar="SUITE",
    help="A .json or .yaml file.  [default: NAME-suite.json; none with --json]",
)
@_case_options
@json_option
def import_command(
    *, files: tuple[Path, ...], output: Path | None, name: str, as_json: bool, **options: Any
) -> None:
    """Make a suite of OTLP trace files: protobuf or JSON lines, plain or compressed."""
    from dfah._pages.shadow_text import skipped_lines
    from dfah._serving.secret_files import read_secret
    from dfah._shadow import importing, settings
    from dfah_coordinator.shadow.cases import build_suite, count_reasons

    output = output or (None if as_json else Path(f"{name}-suite.json"))
    if output is not None and output.suffix.lower() not in importing.SUITE_SUFFIXES:
        raise click.BadParameter("give a name that ends in .json or .yaml", param_hint="--output")
    if output is not None and output.resolve() in map(Path.resolve, files):
        raise click.BadParameter("it is one of the trace files", param_hint="--output")
    rules = settings.case_rules(
        options["decisions"],
        options["read_only"],
        options["service"],
        first_turns=options["first_turns"],
    )
    secret, rate = (
        read_secret(options["key_file"], "DFAH_SHADOW_KEY"),
        options["sample_rate"],
    )
    with redirect_stdout(sys.stderr):
        hook = settings.load_hook(options["redact"])
        examined = importing.examine_files(files, rules, hook, rate, warn)
    key = secret.encode() if secret else importing.key_from(examined)
    suite = build_suite(name, examined, rules, key, rate)
    if suite is not None and output is not None:
        importing.write_suite(suite, output)
    skipped = count_reasons(examined)
    if as_json:
        print_json([importing.describe_run(each.run, each, key) for each in examined if each.run])
    else:
        if suite is not None:
            say(f"suite={output}")
        for line in importing.summary_lines(examined):
            say(line)
    if importing.has_examples_for_history(examined):
        warn(
            "every trace opens with the same messages. If they are examples in the agent's "
            "prompt, a replay gets them twice; remove them from the cases' history"
        )
    has_sessions = any(each.position > 1 for each in examined)
    for line in skipped_lines(skipped, "turn" if has_sessions else "trace"):
        (warn if as_json else say)(line)
    if suite is None and output is not None:
        cause = "no trace could become a case" if examined else "--sample-rate picked no trace"
        raise ConfigurationError(f"{cause}, so {output} was not written")


_endpoint_options = stacked(
    # Kubernetes sets DFAH_SHADOW_PORT to a URL, if a Service is named dfah-shadow.
    click.option("--host", "listen_host", default="127.0.0.1", help="Listen here."),
    click.option(
        "--port",
        "listen_port",
        type=click.IntRange(0, 65535),
        default=4318,
        help="With 0, the log names a free one.",
    ),
    click.option(
        "--token-file",
        type=_PATH,
        metavar="FILE",
        help="Require this bearer token. Or put it in DFAH_SHADOW_TOKEN.",
    ),
)
_window_options = stacked(
    click.option(
        "--window-s", type=click.IntRange(1, 86_400), default=3600, help="Length of a window."
    ),
    click.option(
        "--settle-s",
        type=FiniteRange(0),
        default=60,
        help="How long a window waits for late spans.",
    ),
    click.option(
        "--retention-s",
        type=FiniteRange(0),
        default=3 * 86_400,
        help="How long after a window its inputs and recordings are deleted.",
    ),
    click.option(
        "--max-cases", type=click.IntRange(1, 100_000), default=200, help="Most cases in a window."
    ),
    click.option(
        "--daily-budget-usd", type=FiniteRange(0), help="Cap on all windows of a UTC day."
    ),
)
_run_options = stacked(
    run_flags(
        Scope.DESIGN,
        Scope.LIMIT,
        # The first samples the traces here. The others would keep content past its retention, or
        # mean nothing for production's cases.
        without=(
            "sample_rate",
            "capture_tool_arguments",
            "transcripts",
            "seed",
            "tool_errors_as_steps",
            "scorers",
        ),
        replays={"default": OPTIONS["replays"].default},
        episode_timeout_s={"default": FLEET_TIMEOUT_S},
        budget_usd={"help": "Cap on one window."},
    ),
    run_flag("policy", help="A gate policy to evaluate on each window."),
)


@shadow_command.command("serve", context_settings=_SETTINGS)
@click.option("--agent", required=True, metavar="MODULE:NAME", help="The agent to replay.")
@store_option
@click.option(
    "--nats",
    metavar="URL",
    expose_value=False,
    help="Not needed: the coordinator finds the runs in the store.",
)
@click.option("--decisions", multiple=True, metavar="A,B", help="[default: the agent's own]")
@_endpoint_options
@_case_options
@_window_options
@_run_options
def serve_command(**options: Any) -> None:
    """Service: take traces over OTLP/HTTP, and submit one run for each window of time.

    A coordinator and workers on the same store replay the runs. Each option can be set in a
    variable: --window-s in DFAH_SHADOW_WINDOW_S. --host and --port are DFAH_SHADOW_LISTEN_HOST
    and DFAH_SHADOW_LISTEN_PORT.
    """
    from dfah._shadow.launch import launch

    launch(options)


@shadow_command.command("report", context_settings=_SETTINGS)
@store_option
@click.option("--name", callback=_check_name, help="The stream, if the store has several.")
@click.option("--last", type=click.IntRange(1), default=168, metavar="N", help="Windows to show.")
@click.option("--report", "page", metavar="FILE", help="Write the trend as a page. - is stdout.")
@json_option
def report_command(
    store: str, name: str | None, last: int, page: str | None, as_json: bool
) -> None:
    """Print the trend over a stream's windows. Each sealed run is verified on the way."""
    from dfah._loops import run_blocking
    from dfah._pages import shadow_text as text
    from dfah._pages.shadow import render_trend
    from dfah.cli._documents import apart_from, refuse_evidence_folders, write_document
    from dfah_coordinator.shadow.stalls import read_stall
    from dfah_coordinator.shadow.trend import read_trend
    from dfah_coordinator.shadow.windows import stream_in
    from dfah_storage.locations import open_store

    refuse_evidence_folders([page], [], as_json=as_json)
    runs = open_store(store)
    name, windows = run_blocking(read_trend(runs, name, last))
    stall = run_blocking(read_stall(stream_in(runs, name), time.time()))
    if page is not None:
        write_document(page, render_trend(name, windows, stall))
    with apart_from(page):
        if as_json:
            print_json(windows)
        elif not windows:
            say(f"No window of {name} has closed yet.")
        else:
            print_table(text.HEADINGS, text.window_rows(windows))
            for note in text.window_notes(windows):
                say(note)
        if stall is not None:
            say(f"The stream is stalled ({stall.reason}): {stall.text}")
    for warning in text.window_warnings(windows):
        warn(warning)
    if damaged := [window.run for window in windows if window.state == "damaged"]:
        raise click.ClickException(f"{damaged[0]} does not verify; see `dfah verify`")
