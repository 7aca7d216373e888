"""Options that several commands share. A flag that is left out is None, so a spec's key shows."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Decorator = Callable[[Any], Any]


def stacked(*options: _Decorator) -> Callable[[_Command], _Command]:
    def apply(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
run_argument = click.argument("run")
store_option = click.option(
    "--store", envvar="DFAH_STORE", show_envvar=True, required=True, metavar="DIR|URL",
    help="Where runs are kept.",
)  # fmt: skip

_usd = click.FloatRange(min=0)
limit_options = stacked(
    click.option("--budget-usd", type=_usd, help="Cap on the whole run. It buys whole groups."),
    click.option("--max-episode-cost-usd", type=_usd, help="What is reserved for each episode."),
    click.option(
        "--refill",
        type=int,
        metavar="N",
        help="New attempts for an episode lost to infrastructure.",
    ),
    click.option("--max-rate", type=float, help="Most episodes a second, over all workers."),
    click.option("--max-in-flight", type=int, help="Most episodes open at once, over all workers."),
)

plan_options = stacked(
    click.option("--suite", metavar="FILE|NAME", help="The suite.  [default: the agent's own]"),
    click.option(
        "--replays", type=click.IntRange(min=2), help="Replays of each case.  [default: 3]"
    ),
    click.option("--seed", type=int, help="Seeds the sample and the order.  [default: 42]"),
    click.option(
        "--sample-rate",
        type=click.FloatRange(0, 1, min_open=True),
        help="Share of the cases to replay.  [default: 1.0]",
    ),
    click.option(
        "--episode-timeout-s",
        type=click.FloatRange(min=0, min_open=True),
        help="Time limit of an episode.  [default: none for run, 300 for a fleet]",
    ),
    click.option(
        "--capture-tool-arguments",
        is_flag=True,
        default=None,
        help="Store tool arguments, not only their hashes.",
    ),
    click.option(
        "--ignore-arguments",
        multiple=True,
        callback=lambda _context, _option, names: names or None,
        metavar="[TOOL.]NAME,...",
        help="Leave these tool arguments out of strong identity.",
    ),
    click.option(
        "--tool-errors-as-steps",
        is_flag=True,
        default=None,
        help="Count a tool error that the agent recovered from as a step of its path.",
    ),
    click.option("--max-tool-calls", type=int, help="Most calls in an episode.  [default: 1000]"),
    click.option("--prices", metavar="FILE", help="Token prices that go before the list prices."),
    click.option(
        "--scorer",
        "scorers",
        multiple=True,
        callback=lambda _context, _option, names: names or None,
        metavar="NAME|MODULE:NAME",
        help="Score each episode: accuracy, unsupported_numbers, tool_precision, tool_recall, or "
        "a function of your own.",
    ),
    click.option(
        "--transcripts",
        is_flag=True,
        default=None,
        help="Keep each episode's content, apart from the evidence.",
    ),
    limit_options,
    click.option(
        "--mode",
        type=click.Choice(["shadow", "blocking"], case_sensitive=False),
        help="Whether a failed policy fails the command.  [default: shadow]",
    ),
    click.option("--policy", metavar="FILE", help="A gate policy to evaluate."),
    click.option(
        "--otel/--no-otel", default=None, help="Emit OpenTelemetry. [default: as OTEL_* say]"
    ),
)

isolation_option = click.option(
    "--isolation",
    type=click.Choice(["none", "process"]),
    default="none",
    show_default=True,
    help="With process, a hang or crash costs one episode. It is no security boundary.",
)
