"""What the code tool's child process runs: the code on standard input, as a notebook's cell.

If the code fails, the last line on standard error is the cause and the reason.
"""

import ast
import os
import sys
import traceback

_NAME = "<code>"


def _run(source: str) -> None:
    module, names = ast.parse(source, _NAME), vars(sys.modules["__main__"])
    last = module.body[-1] if module.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(module, _NAME, "exec"), names)
        return
    module.body.pop()
    exec(compile(module, _NAME, "exec"), names)
    if (value := eval(compile(ast.Expression(last.value), _NAME, "eval"), names)) is not None:
        sys.stdout.write(f"{value}\n")


def _explained(error: Exception) -> str:
    cause = "missing_module" if isinstance(error, ModuleNotFoundError) else "exception"
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == _NAME]
    if isinstance(error, SyntaxError) and not lines:
        return f"syntax_error: line {error.lineno}: {error.msg}"
    place = f"line {lines[-1]}: " if lines else ""
    return f"{cause}: {place}{type(error).__name__}: {' '.join(str(error).split())[:400]}"


if __name__ == "__main__":
    # The code gets a main module of its own, so that its names do not replace these.
    _own, sys.modules["__main__"] = sys.modules["__main__"], type(sys)("__main__")
    try:
        _run(sys.stdin.read())
    except Exception as failure:
        os.write(2, f"\n{_explained(failure)}\n".encode(errors="replace"))
        os._exit(1)
