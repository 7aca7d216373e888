"""Makes flags of the table of run options.

A flag that is left out has the value None, so that it does not override the same key in a spec.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import click
from msgspec import inspect as types

from dfah.cli._options import stacked
from dfah_protocol.options import OPTIONS, RunOption, Scope, option_names

# As in dfah-bench, a value below their range is wrong usage. The table refuses every other one.
_CHECKED_AS_USAGE = (
    "replays",
    "sample_rate",
    "episode_timeout_s",
    "budget_usd",
    "max_episode_cost_usd",
    "concurrency",
)


def _alternatives(described: types.Type) -> Iterator[types.Type]:
    if isinstance(described, types.Metadata):
        yield from _alternatives(described.type)
    elif isinstance(described, types.UnionType):
        for each in described.types:
            yield from _alternatives(each)
    else:
        yield described


def _number_type(name: str, number: types.IntType | types.FloatType) -> Any:
    is_whole = isinstance(number, types.IntType)
    if name not in _CHECKED_AS_USAGE:
        return int if is_whole else float
    if isinstance(number, types.IntType):
        return click.IntRange(min=number.ge)
    is_open = number.ge is None
    highest = number.le if number.le == 1 else None
    return click.FloatRange(number.gt if is_open else number.ge, highest, min_open=is_open)


def _parsing(option: RunOption, kinds: list[types.Type]) -> dict[str, Any]:
    match kinds:
        case [types.BoolType()]:
            return {"is_flag": True}
        case [types.IntType() | types.FloatType() as number, *_]:
            return {"type": _number_type(option.name, number)}
        case [types.EnumType(cls=choices)]:
            return {"type": click.Choice([each.value for each in choices], case_sensitive=False)}
        case [types.LiteralType(values=choices)]:
            return {"type": click.Choice(choices), "default": option.default, "show_default": True}
        case [types.StrType(), types.VarTupleType()]:
            return {"multiple": True, "callback": lambda _context, _option, names: names or None}
    return {}


def run_flag(name: str, **overrides: Any) -> Callable[[Any], Any]:
    option = OPTIONS[name]
    about, kinds = option.about, list(_alternatives(types.type_info(option.type)))
    flag = about.flag or f"--{name.replace('_', '-')}"
    if kinds == [types.BoolType(), types.NoneType()]:
        flag += f"/--no-{flag[2:]}"
    settings = {"default": None, **_parsing(option, kinds), **overrides}
    text = about.help
    if settings["default"] is not None:
        text = text.partition("  [default")[0]
    elif option.default:
        text += f"  [default: {option.default}]"
    described: dict[str, Any] = {"help": text, "metavar": about.metavar, "hidden": not text}
    return click.option(flag, name, **described | settings)


def run_flags(
    *scopes: Scope, without: Collection[str] = (), **overrides: dict[str, Any]
) -> Callable[[Any], Any]:
    """`overrides` holds settings of click for some of the options, by name."""
    names = [name for name in option_names(*scopes) if name not in without]
    return stacked(*(run_flag(name, **overrides.get(name, {})) for name in names))


PLAN_SCOPES = (Scope.SUBJECT, Scope.DESIGN, Scope.LIMIT, Scope.GATE, Scope.TELEMETRY)
