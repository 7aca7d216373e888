"""Lets a step over many windows go on past one that fails."""

from collections.abc import Iterator
from contextlib import contextmanager


class SetAside:
    """At the end of its block it raises the first failure, so that the step is tried again."""

    def __init__(self) -> None:
        self._failures: list[Exception] = []

    def __enter__(self) -> "SetAside":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None and self._failures:
            raise self._failures[0]

    @contextmanager
    def failure_of(self, consequence: str | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if consequence:
                error.add_note(f"so {consequence}")
            self._failures.append(error)
