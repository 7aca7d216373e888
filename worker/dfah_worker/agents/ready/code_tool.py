"""The tool that runs a model's Python in a child process. It is no security boundary."""

import asyncio
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from anyio.lowlevel import RunVar

from dfah_protocol.canonical import bytes_hash, content_hash
from dfah_protocol.errors import ConfigurationError
from dfah_worker.agents.ready.functions import Tool, make_tool
from dfah_worker.agents.ready.settings import ToolEntry
from dfah_worker.commands import Ended, run_process
from dfah_worker.threads import in_thread
from dfah_worker.tools.exchanges import CODE_FAILURES, CodeError

# Raise it with any change that could give the same code another result.
_VERSION = 1
_CHILD = Path(__file__).with_name("code_child.py")
_DEFAULT_TIMEOUT_S = 10.0
_LONGEST_OUTPUT = 20_000
_MOST_FILE_BYTES = 64 << 20
_free_cores: RunVar[asyncio.Semaphore] = RunVar("dfah_code_cores")


def code_tool(entry: ToolEntry, folder: Path) -> Tool:
    """The entry's files are relative to `folder`. They are read now, so no later edit counts."""
    files, timeout_s = _read(entry.files, folder), entry.timeout_s or _DEFAULT_TIMEOUT_S

    async def run_python(code: str) -> str:
        # With more children than cores, the load would decide which of them time out.
        async with _cores():
            return _output(await _run(code, files, timeout_s), timeout_s)

    run_python.__doc__ = (
        "Run Python code and return what it prints. Nothing is kept between calls. "
        f"The time limit is {timeout_s:g} s."
        + (f" Files in the working directory: {', '.join(files)}." if files else "")
    )
    hashes = {name: bytes_hash(content) for name, content in files.items()}
    return make_tool(entry, run_python)._replace(
        source_hash=content_hash([_VERSION, timeout_s, hashes])
    )


def _read(names: tuple[str, ...], folder: Path) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for name in names:
        path = folder / Path(name).expanduser()
        if not path.is_file():
            raise ConfigurationError(f"files: {path} is not a file")
        if path.name in files:
            raise ConfigurationError(f"files: two are named {path.name}; rename one")
        if path.stat().st_size + sum(map(len, files.values())) > _MOST_FILE_BYTES:
            raise ConfigurationError(
                f"files: each call copies them, so they may hold {_MOST_FILE_BYTES >> 20} MB; "
                "give the model the path of a larger one in the prompt"
            )
        try:
            files[path.name] = path.read_bytes()
        except OSError as error:
            raise ConfigurationError(f"files: {path}: {error.strerror}") from None
    return files


def _cores() -> asyncio.Semaphore:
    if (cores := _free_cores.get(None)) is None:
        _free_cores.set(cores := asyncio.Semaphore(os.cpu_count() or 1))
    return cores


async def _run(code: str, files: Mapping[str, bytes], timeout_s: float) -> Ended:
    with TemporaryDirectory(prefix="dfah-code-", ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            await in_thread(Path(folder, name).write_bytes, content)
        variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": folder,
            "TMPDIR": folder,
            "PYTHONPATH": folder,
            # Otherwise a set would print in another order in each replay.
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
        }
        loop = asyncio.get_running_loop()
        stop: asyncio.Future[None] = loop.create_future()
        timer = loop.call_later(timeout_s, lambda: None if stop.done() else stop.set_result(None))
        try:
            command = [sys.executable, "-P", str(_CHILD)]
            return await run_process(command, Path(folder), variables, code.encode(), stop)
        finally:
            timer.cancel()


def _output(ended: Ended, timeout_s: float) -> str:
    printed = ended.stdout.decode(errors="replace")
    if len(printed) > _LONGEST_OUTPUT:
        raise CodeError(f"too_much_output: print at most {_LONGEST_OUTPUT:,} characters")
    if ended.exit_code is None:
        raise CodeError(f"timeout: the code ran for more than {timeout_s:g} s")
    if ended.exit_code == 0:
        return printed.rstrip()
    last_line = ended.end_of_stderr.decode(errors="replace").rstrip().rpartition("\n")[2]
    if last_line.partition(":")[0] in CODE_FAILURES:
        raise CodeError(last_line)
    how = "signal" if ended.exit_code < 0 else "status"
    raise CodeError(f"exited: with {how} {abs(ended.exit_code)}. {last_line}".rstrip())
