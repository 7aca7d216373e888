"""The type of a flag that takes a number."""

from typing import Any

import click


class FiniteRange(click.FloatRange):
    """click's own range lets `nan` through, and `inf` where it has no maximum."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if abs(number) <= 1e9 else self.fail(f"{value} is out of range.", param, ctx)
