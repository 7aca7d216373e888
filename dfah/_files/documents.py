"""A YAML or JSON file, which can say on which line each of its values is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dfah._files.json_values import parse_json
from dfah._files.shapes import Shape, ShapeError, Where, fit, plain
from dfah._files.text import FileError, read_text
from dfah._files.yaml_values import line_of, parse_yaml

_MOST_STEPS_SHOWN = 6


def described(where: Where, cause: str) -> str:
    steps = (f"[{step}]" if type(step) is int else f".{step!s:.60}" for step in where)
    name = "".join(list(steps)[:_MOST_STEPS_SHOWN]).removeprefix(".")
    return f"{name}: {cause}" if name else cause


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    # As parsed. `fit` and `plain` settle what its unquoted scalars mean.
    value: Any

    @classmethod
    def read(cls, path: Path) -> "Document":
        """JSON if the name ends in .json, and otherwise YAML."""
        text = read_text(path)
        parse = parse_json if path.suffix.lower() == ".json" else parse_yaml
        value = parse(path, text) if text and not text.isspace() else None
        if value is None:
            raise FileError(path, None, "the file is empty")
        return cls(path, text, value)

    def error(self, where: Where, cause: str) -> FileError:
        """An error about the value at these keys and positions."""
        return FileError(self.path, line_of(self.text, where), described(where, cause))

    def fit(self, shape: type[Shape]) -> Shape:
        try:
            return fit(self.value, shape)
        except ShapeError as mismatch:
            raise self.error(mismatch.where, mismatch.cause) from None


def read_as(path: str | Path, shape: type[Shape]) -> Shape:
    """A file as a Struct or a Record. A field that is text keeps `no` or `007` as typed."""
    return Document.read(Path(path).expanduser()).fit(shape)


def read_document(path: Path) -> dict[str, Any]:
    """The keys and values in a file, as plain JSON."""
    document = Document.read(path)
    if not isinstance(document.value, dict):
        raise FileError(path, None, "the file must hold keys and values")
    try:
        return dict(plain(document.value))
    except ShapeError as mismatch:
        raise document.error(mismatch.where, mismatch.cause) from None
